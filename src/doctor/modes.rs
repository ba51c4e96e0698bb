//! Whether what is in force is what the admin wrote, and is likely to be what was meant.

use std::path::Path;

use super::Level::{Error, Note, Warning};
use super::in_force::{InForce, Plugin, Source};
use super::{Findings, listed};
use crate::config::{Config, Mode};
use crate::slurm::site::Files;

pub(super) fn activity(in_force: &InForce, found: &mut Findings) {
    let why = in_force.why.as_deref().unwrap_or_default();
    match in_force.plugin {
        Plugin::Stopped if in_force.mismatch => found.add(
            Error,
            "layout",
            format!("stagger is switched on, but is not at work: {why}"),
            "Build the plugins from this Slurm's exact source, with the site's patches: make SLURM_SRC=DIR. Install them, and restart slurmctld. Its log names the record that differs.",
        ),
        Plugin::Stopped => found.add(
            Error,
            "active",
            format!("stagger is switched on, but is not at work: {why}"),
            "Look for `stagger:` and `Incompatible Slurm plugin` in slurmctld's log. If it only cannot write its metrics, correct metrics_file.",
        ),
        Plugin::Unknown => found.add(
            Note,
            "active",
            format!("whether stagger is at work was not checked: {why}"),
            "Run this as root or SlurmUser, on the controller.",
        ),
        Plugin::AtWork | Plugin::Off => {}
    }
}

/// `files` are as they are now, if they load.
pub(super) fn check(in_force: &InForce, files: Option<&Files>, found: &mut Findings) {
    if in_force.rejected == Some(true) {
        found.add(
            Warning,
            "rejected",
            "the controller rejected its files when it last loaded them",
            "slurmctld's log names the line. Correct it, and run scontrol reconfigure.",
        );
    }
    if in_force.is_paused() {
        let problem = match in_force.source {
            Some(Source::Metrics) => "stagger is paused, so Slurm schedules alone",
            _ => "stagger.toml pauses stagger, so Slurm schedules alone once it is loaded",
        };
        let advice = "To go on, delete `paused = true` from stagger.toml, correct any mistake there, and run scontrol reconfigure.";
        found.add(Warning, "paused", problem, advice);
    }
    if in_force.health_measurements == Some(0) {
        found.add(
            Warning,
            "health",
            "the controller has no fresh measurement from the [health] folder",
            "Check the folder, the age of its files against max_age_s, and slurmctld's log.",
        );
    }
    let Some(files) = files else { return };
    unloaded(in_force, files, found);
    let config = &files.config;
    levers(in_force, config, found);
    let active = config.partitions.keys().filter(|name| config.mode_in(name) == Mode::Active);
    if let Some(names) = listed(active).filter(|_| config.mode == Mode::Observe) {
        found.add(
            Note,
"override",
            format!("stagger.toml says mode = \"observe\", but its partition tables make stagger active in {names}"),
            "Nothing, if that is meant. To stop stagger everywhere, put `paused = true` on the first line.",
        );
    }
}

fn levers(in_force: &InForce, config: &Config, found: &mut Findings) {
    let asked = in_force.partitions.keys().filter(|name| config.levers_in(name).look_ahead());
    let (able, unable): (Vec<_>, Vec<_>) =
        asked.partition(|name| config.policy_for(name).placer.itemises_cost());
    if let Some(names) = listed(unable) {
        let problem = format!("the policy of {names} can neither make jobs wait nor move them");
        found.add(Warning, "levers", problem, "Set policy = \"stagger\" there.");
    }
    let active = || able.iter().filter(|name| config.mode_in(name) == Mode::Active);
    let waiting = listed(active().filter(|name| config.levers_in(name).waiting.is_on()));
    let moving = listed(active().filter(|name| config.levers_in(name).moving.is_on()));
    if waiting.is_some() || moving.is_some() {
        let [waiting, moving] = [waiting, moving].map(|it| it.unwrap_or("no partition".into()));
        let problem = format!("stagger.toml lets jobs wait in {waiting}, and move in {moving}");
        found.add(Note, "levers", problem, "Nothing, if that is meant.");
    }
}

fn unloaded(in_force: &InForce, files: &Files, found: &mut Findings) {
    if in_force.plugin != Plugin::AtWork {
        return;
    }
    let changed = in_force.partitions.iter().filter_map(|(name, &mode)| {
        let written = files.config.mode_in(name);
        (written != mode)
            .then(|| format!("{name} is {written} there, and {mode} in the controller"))
    });
    let changed: Vec<String> = changed.take(10).collect();
    // Comments and layout do not count.
    let keys = |text: &str| text.parse::<toml::Table>().ok();
    let differs = |copy: &Path| {
        crate::base::files::read(copy).is_ok_and(|loaded| keys(&loaded) != keys(&files.config_text))
    };
    let problem = if !changed.is_empty() {
        format!("stagger.toml is not what is in force: {}", changed.join("; "))
    } else if in_force.copy.as_deref().is_some_and(differs) {
        "stagger.toml has changed since the controller loaded it".into()
    } else {
        return;
    };
    found.add(Warning, "unloaded", problem, "Run scontrol reconfigure.");
}
