//! The rough price of crossing each uplink, from which candidates are drawn.

use itertools::Itertools;

use super::alternatives::Toll;
use super::scene::CrowdCost;
use super::{Offer, Scene, TRIAL, Terrain};
use crate::fabric::Link;
use crate::pace::User;
use crate::profile::Profile;

/// The part of an uplink's toll that remains where all its jobs could keep step.
const PACED_TOLL: f64 = 0.6;

impl Terrain {
    pub(super) fn new(scene: &Scene, profile: &Profile, offer: &Offer) -> Self {
        let (fabric, settings) = (scene.fabric, &scene.settings);
        let own = User {
            job: TRIAL,
            gbps: profile.bursts.iter().map(|burst| burst.gbps).fold(0.0, f64::max),
            duty: profile.duty(),
            period_ms: Some(profile.period_ms),
        };
        let fits = |other: &User| {
            let apart = other
                .period_ms
                .map_or(f64::INFINITY, |ms| ms.max(profile.period_ms) / ms.min(profile.period_ms));
            fabric.rated
                && apart * (1.0 + settings.pacing.slack.get())
                    <= 1.0 + settings.pacing.max_padding.get()
        };
        let bursts = offer.free.iter().take(1).cartesian_product(&profile.bursts);
        let flows = bursts.map(|(&node, burst)| fabric.used(node, burst.traffic)).max();
        let flows = f64::from(flows.unwrap_or(1));
        let mut last = (Link::pooled(0.0), 1.0);
        let toll = |id| {
            let Some(uplink) = fabric.uplink(id) else { return Toll::default() };
            let Some(&link) = fabric.link(uplink) else { return Toll::default() };
            if last.0 != link {
                last = (link, link.collisions(flows, flows, own.gbps / flows, 1.0));
            }
            let link = Ways::new(link, flows);
            let users = scene.occupancy.users(uplink);
            // An uplink may be too slow for the job even when it is alone there.
            let narrow = own.duty * ((own.gbps / link.gbps / link.count).max(last.1) - 1.0);
            let room = (link.gbps / own.gbps).clamp(1.0, 16.0) as usize;
            let (later, later_with, own_share) = match scene.crowd_cost(uplink, own.gbps * own.duty)
            {
                Some(CrowdCost { own, others }) => (own + others, own + others, 1.0),
                None => (
                    rough_slowdown(link, &own, users.iter()),
                    rough_slowdown(link, &own, users.iter().chain([&own])),
                    if users.iter().all(fits) { PACED_TOLL } else { 1.0 },
                ),
            };
            Toll {
                own: later * own_share + narrow,
                later: later + narrow,
                later_with: later_with + narrow,
                crowded: rough_slowdown(link, &own, std::iter::repeat_n(&own, room)) + narrow,
            }
        };
        // While much of the cluster is free, later jobs can go elsewhere.
        let free = (offer.free.len() + offer.kept.len() - offer.count) as f64
            / fabric.tree.node_count() as f64;
        Self {
            tolls: fabric.tree.switch_ids().map(toll).collect(),
            foresight: settings.placement.fragment_charge.get() * (1.0 - free).powi(3),
        }
    }
}

/// An uplink as so many ways of `gbps`, of which a job takes one by chance.
#[derive(Clone, Copy)]
struct Ways {
    gbps: f64,
    count: f64,
}

impl Ways {
    fn new(link: Link, flows: f64) -> Self {
        let count = (f64::from(link.lanes) / flows).max(1.0);
        Self { gbps: link.gbps / count, count }
    }
}

/// Roughly what one more job costs itself and a link's users: the chance that just enough of them
/// send at once to overfill it, times the excess.
fn rough_slowdown<'a>(link: Ways, own: &User, users: impl Iterator<Item = &'a User>) -> f64 {
    let capacity = link.gbps;
    let (count, fill, duty) = users.fold((0.0, 0.0, 0.0), |sum, user| {
        (sum.0 + 1.0, sum.1 + (user.gbps / capacity).min(1.0), sum.2 + user.duty / link.count)
    });
    let own_fill = (own.gbps / capacity).min(1.0);
    if own_fill + fill <= 1.0 + 1e-9 {
        return 0.0;
    }
    let (fill, duty) = (fill / count, duty / count);
    let enough = ((1.0 - own_fill) / fill + 1e-9).floor() + 1.0;
    let chance: f64 = (0..enough.min(16.0) as u32)
        .map(|taken| duty * (count - f64::from(taken)) / f64::from(taken + 1))
        .product();
    (1.0 + enough) * own.duty * chance.min(count) * (own_fill + enough * fill - 1.0)
}
