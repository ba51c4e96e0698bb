//! The output of ibnetdiscover: a record for each device, with a line for each port that is up.

mod grammar;
mod names;

use std::io::BufRead;
use std::path::Path;

use grammar::{Kind, Line, Port};
use itertools::Itertools;
pub(crate) use names::NameMap;
use names::Owner;
use rustc_hash::FxHashMap;

use crate::base::files::Lines;
use crate::base::hostlist::natural_order;
use crate::base::input::{Doubts, InputError, Origin, quoted};
use crate::base::stats::usual_rate;
use crate::fabric::wiring::{Adapter, Cable, Host, WiredSwitch, Wiring};

/// A fat tree of 100,000 adapters takes about 1.2 million.
const MAX_LINES: usize = 4_000_000;
const MAX_DEVICES: usize = 400_000;
/// Error messages may come before the first record.
const MAX_PREAMBLE_LINES: usize = 10_000;

struct Device {
    kind: Kind,
    guid: u64,
    description: String,
    line: usize,
    /// Each with its line.
    ports: Vec<(Port, usize)>,
    /// A line in its record that could not be read.
    stray: Option<usize>,
}

/// Whether a text starts like a dump.
pub(crate) fn is_dump(text: &str) -> bool {
    text.split(['\r', '\n']).take(MAX_PREAMBLE_LINES).any(grammar::is_telling)
}

pub(crate) fn read(
    stream: Box<dyn BufRead>,
    path: &Path,
    names: &NameMap,
) -> Result<Wiring, InputError> {
    let mut dump = Dump { path, devices: Vec::new(), ids: FxHashMap::default() };
    let mut doubts = Doubts::default();
    dump.read(Lines::new(stream, path), &mut doubts)?;
    names.apply(dump.devices.iter_mut().map(|it| (it.guid, &mut it.description)));
    let wiring = dump.wiring(&mut doubts)?;
    doubts.warn();
    Ok(wiring.levelled())
}

struct Dump<'a> {
    path: &'a Path,
    devices: Vec<Device>,
    /// By GUID.
    ids: FxHashMap<u64, usize>,
}

impl Dump<'_> {
    fn error(&self, line: usize, cause: impl std::fmt::Display) -> InputError {
        Origin::line(self.path, line).error(cause)
    }

    fn read(&mut self, mut lines: Lines, doubts: &mut Doubts) -> Result<(), InputError> {
        let (mut current, mut stray) = (None, None);
        // ibnetdiscover uses its own node-name map for an adapter only at the far end of its cable.
        let mut mapped = FxHashMap::<u64, String>::default();
        while let Some(text) = lines.next_line()? {
            let line = lines.number;
            if line > MAX_LINES || self.devices.len() > MAX_DEVICES {
                let cause = format!("a dump may have {MAX_LINES} lines and {MAX_DEVICES} devices");
                return Err(self.error(line, cause));
            }
            let record = current.and_then(|id: usize| self.devices.get_mut(id));
            match (Line::parse(&text).map_err(|cause| lines.origin().error(cause))?, record) {
                (Line::Nothing, _) => {}
                (Line::Attribute, _) => (current, stray) = (None, None),
                (Line::Device { kind, guid, description }, _) => {
                    current = Some(self.open(kind, guid, description, line)?);
                }
                (Line::Port(port, far), Some(device)) => {
                    device.ports.push((port, line));
                    if device.kind == Kind::Switch && matches!(Owner::of(far), Owner::Host { .. }) {
                        mapped.entry(port.peer).or_insert_with(|| far.into());
                    }
                }
                (Line::Port(..), None) => {
                    let cause = "it is garbled: a Switch or Ca line must come before the ports";
                    return Err(self.error(stray.unwrap_or(line), cause));
                }
                (Line::Stray, record) => {
                    stray = Some(line);
                    record.into_iter().for_each(|device| _ = device.stray.get_or_insert(line));
                    let cause = format!("{} is no part of a dump", quoted(&text));
                    doubts.add(lines.origin().error(cause), "the line is left out");
                }
            }
        }
        for device in &mut self.devices {
            if matches!(Owner::of(&device.description), Owner::Unknown) {
                mapped.remove(&device.guid).into_iter().for_each(|name| device.description = name);
            }
            device.ports.sort_by_key(|port| port.0.number);
            if let Some(twice) = device.ports.windows(2).find(|it| it[0].0.number == it[1].0.number)
            {
                let cause = format!("line {} has the same port", twice[0].1);
                return Err(Origin::line(self.path, twice[1].1).error(cause));
            }
        }
        match self.devices.iter().any(|device| device.kind == Kind::Switch) {
            true => Ok(()),
            false => Err(self.error(lines.number, "the dump ends here, with no switch in it")),
        }
    }

    /// The id of a record's device. An adapter with ports on two fabrics is in the dumps of both.
    fn open(
        &mut self,
        kind: Kind,
        guid: u64,
        description: &str,
        line: usize,
    ) -> Result<usize, InputError> {
        let id = *self.ids.entry(guid).or_insert(self.devices.len());
        match self.devices.get(id) {
            Some(first) if [first.kind, kind] == [Kind::Adapter; 2] => {}
            Some(first) => {
                return Err(self.error(line, format!("line {} has the same GUID", first.line)));
            }
            None => {
                let (description, ports) = (description.to_owned(), Vec::new());
                self.devices.push(Device { kind, guid, description, line, ports, stray: None });
            }
        }
        Ok(id)
    }

    /// The device at the far end of a port, and the cable's rate if either end knows it. `None` for
    /// a cable that only this end lists.
    fn far_end(
        &self,
        near: &Device,
        &(port, line): &(Port, usize),
    ) -> Result<Option<(usize, Option<f64>)>, InputError> {
        let Some(&id) = self.ids.get(&port.peer) else {
            let (guid, why) = (port.peer, "the dump is cut off or garbled");
            return Err(self.error(line, format!("device {guid:016x} has no record: {why}")));
        };
        let far = &self.devices[id];
        let back = far.ports.binary_search_by_key(&port.peer_port, |it| it.0.number);
        match (back.map(|at| far.ports[at]), far.stray) {
            (Ok((back, _)), _) if (back.peer, back.peer_port) == (near.guid, port.number) => {
                Ok(Some((id, [port.gbps, back.gbps].into_iter().flatten().reduce(f64::min))))
            }
            (Ok((_, other)), _) => {
                Err(self
                    .error(line, format!("line {other} has this cable's far end lead elsewhere")))
            }
            (Err(_), Some(stray)) => {
                Err(self
                    .error(stray, format!("it is garbled: line {line} has a cable that ends here")))
            }
            (Err(_), None) if id + 1 == self.devices.len() => {
                let cause =
                    format!("the dump is cut off: this record lacks the cable of line {line}");
                Err(self.error(far.line, cause))
            }
            (Err(_), None) => Ok(None),
        }
    }

    fn wiring(&self, doubts: &mut Doubts) -> Result<Wiring, InputError> {
        let is_switch = |device: &Device| device.kind == Kind::Switch;
        let ids: Vec<usize> = self.devices.iter().positions(is_switch).collect();
        let described =
            |&id: &usize| (self.devices[id].guid, self.devices[id].description.as_str());
        let mut switches: Vec<_> = names::of_switches(ids.iter().map(described).collect())
            .map(|(guid, name)| WiredSwitch { name, guid, cables: Vec::new(), level: 0 })
            .collect();
        let rates = self.devices.iter().flat_map(|it| &it.ports).filter_map(|port| port.0.gbps);
        let usual_gbps = usual_rate(rates);

        let (mut hosts, mut unnamed) = (FxHashMap::<&str, Vec<Adapter>>::default(), Vec::new());
        for (id, device) in self.devices.iter().enumerate() {
            for port in &device.ports {
                let Some((far, gbps)) = self.far_end(device, port)? else {
                    let cause = "the device at the far end does not list this cable";
                    doubts.add(self.error(port.1, cause), "it is left out");
                    continue;
                };
                let Ok(to) = ids.binary_search(&far) else { continue };
                let unknown = || self.error(port.1, "this cable's rate is unknown");
                if gbps.is_none() {
                    doubts.add(unknown(), "it is taken to be the usual one");
                }
                let gbps = gbps.or(usual_gbps).ok_or_else(unknown)?;
                let adapter = |device: &str| Adapter { device: device.into(), switch: to, gbps };
                match (ids.binary_search(&id), device.kind, Owner::of(&device.description)) {
                    (Ok(from), ..) if from != to => {
                        switches[from].cables.push(Cable { to, port: port.0.number, gbps });
                    }
                    (_, Kind::Adapter, Owner::Host { name, device }) => {
                        hosts.entry(name).or_default().push(adapter(device));
                    }
                    (_, Kind::Adapter, Owner::Unknown) => unnamed.push(adapter("")),
                    _ => {}
                }
            }
        }
        let hosts = hosts.into_iter().map(|(name, adapters)| Host { name: name.into(), adapters });
        let hosts = hosts.sorted_by(|a, b| natural_order(&a.name, &b.name)).collect();
        Ok(Wiring { origin: Origin::file(self.path), switches, hosts, unnamed })
    }
}
