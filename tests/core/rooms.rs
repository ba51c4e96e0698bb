//! The rules of the source's layout, which CONTRIBUTING.md explains.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::story::ROOT;

/// A room imports only from those before it.
const ROOMS: [&str; 19] = [
    "base",
    "fabric",
    "profile",
    "import",
    "pace",
    "place",
    "message",
    "agent",
    "config",
    "scheduler",
    "audit",
    "slurm",
    "controller",
    "launch",
    "sim",
    "service",
    "ffi",
    "doctor",
    "cli",
];
/// These read no clock and do no I/O, and neither does anything that they import.
const PURE: [&str; 10] = [
    "fabric",
    "profile",
    "pace",
    "place",
    "message",
    "agent",
    "config",
    "scheduler",
    "audit",
    "controller",
];
/// Where a program meets the world. A leading dot marks a method.
const WORLD: &str = "std::fs std::io std::os std::env std::process std::thread libc nix rayon \
    std::net::TcpStream std::net::TcpListener std::net::UdpSocket std::net::ToSocketAddrs \
    Instant SystemTime UNIX_EPOCH Timestamp::now Zoned::now TimeZone::system Rng::new \
    stagger_gate::Gate stagger_gate::Keeper stagger_gate::slot_file Notice::read Pulse::read \
    print println eprint eprintln dbg .elapsed .exists .try_exists .metadata .symlink_metadata \
    .is_file .is_dir .is_symlink .read_dir .read_link .canonicalize";
const REGISTRY: &str = "config::policy";

/// Each module by its path, with every path that it names.
struct Source(BTreeMap<String, BTreeSet<String>>);

impl Source {
    fn load() -> Self {
        let (root, mut source) = (Path::new(ROOT).join("src"), Self(BTreeMap::new()));
        let mut folders = vec![root.clone()];
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                let name = path.strip_prefix(&root).unwrap().to_str().unwrap().replace('/', "::");
                if path.is_dir() {
                    folders.push(path);
                } else if let Some(name) = name.strip_suffix(".rs").filter(|_| folder != root) {
                    let text = std::fs::read_to_string(&path).unwrap();
                    source = source.with(name.trim_end_matches("::mod"), &text);
                }
            }
        }
        source.0.remove("bin::stagger");
        source
    }

    fn with(mut self, module: &str, text: &str) -> Self {
        paths(text.parse().unwrap(), "", self.0.entry(module.into()).or_default());
        self
    }

    /// The modules of this crate that one names.
    fn imports(&self, module: &str) -> BTreeSet<&str> {
        let resolve = |path: &String| {
            let mut steps: Vec<&str> = module.split("::").collect();
            for step in path.split("::") {
                match step {
                    "crate" => steps.clear(),
                    "super" => _ = steps.pop(),
                    "self" => {}
                    _ => steps.push(step),
                }
            }
            let mut longest = (1..=steps.len()).rev().map(|count| steps[..count].join("::"));
            longest.find_map(|name| self.0.get_key_value(&name)).map(|entry| entry.0.as_str())
        };
        let qualified = self.0[module].iter().filter(|path| path.contains("::"));
        qualified.filter_map(resolve).filter(|other| *other != module).collect()
    }

    fn upward_imports(&self) -> Vec<String> {
        let floor = |module: &str| {
            let found = ROOMS.iter().position(|name| *name == room(module));
            found.unwrap_or_else(|| panic!("{module} is in no room"))
        };
        self.faults(|module, other| floor(other) > floor(module))
    }

    fn uses_of_methods(&self) -> Vec<String> {
        let is_method = |module: &str| module.contains("::placers") || module.contains("::pacers");
        self.faults(|module, other| is_method(other) && !is_method(module) && module != REGISTRY)
    }

    fn faults(&self, is_wrong: impl Fn(&str, &str) -> bool) -> Vec<String> {
        let pairs =
            self.0.keys().flat_map(|it| self.imports(it).into_iter().map(move |to| (it, to)));
        pairs
            .filter(|(from, to)| is_wrong(from, to))
            .map(|(from, to)| format!("{from} -> {to}"))
            .collect()
    }

    fn impurities(&self) -> Vec<String> {
        let mut open: Vec<&str> =
            self.0.keys().map(String::as_str).filter(|it| PURE.contains(&room(it))).collect();
        let (mut seen, mut found) = (BTreeSet::from_iter(open.clone()), Vec::new());
        while let Some(module) = open.pop() {
            open.extend(self.imports(module).into_iter().filter(|other| seen.insert(other)));
            let touching = self.0[module].iter().filter(|path| touches_the_world(path));
            found.extend(touching.map(|path| format!("{module} -> {path}")));
        }
        found
    }
}

fn room(module: &str) -> &str {
    module.split("::").next().unwrap()
}

fn touches_the_world(path: &str) -> bool {
    // fastrand's free functions draw from a generator that the clock has seeded.
    let unseeded = path.starts_with("fastrand::") && !path.starts_with("fastrand::Rng");
    let padded = format!("::{path}::");
    unseeded || WORLD.split_whitespace().any(|name| padded.contains(&format!("::{name}::")))
}

/// Notes each path in `tokens`. `prefix` is what stands before the braces of a `use`.
fn paths(tokens: TokenStream, prefix: &str, found: &mut BTreeSet<String>) {
    let mut path = String::from(prefix);
    let end = |path: &mut String, found: &mut BTreeSet<String>| {
        found.extend(Some(std::mem::replace(path, prefix.into())).filter(|it| it != prefix));
    };
    for token in tokens {
        match token {
            TokenTree::Ident(name) => {
                if !path.ends_with("::") && path != "." {
                    end(&mut path, found);
                }
                path += &name.to_string();
            }
            TokenTree::Punct(mark) if mark.as_char() == ':' => path.push(':'),
            TokenTree::Punct(mark) if mark.as_char() == '.' => {
                end(&mut path, found);
                path.push('.');
            }
            TokenTree::Group(group) => {
                let is_use = group.delimiter() == Delimiter::Brace && path.ends_with("::");
                paths(group.stream(), if is_use { &path } else { "" }, found);
                end(&mut path, found);
            }
            _ => end(&mut path, found),
        }
    }
    end(&mut path, found);
}

#[test]
fn no_room_imports_upward() {
    assert_eq!(Source::load().upward_imports(), [""; 0]);
    for line in [
        "use crate::slurm::tag;",
        "use crate::{base::time, slurm::{tag}};",
        "use super::super::slurm::tag::*;",
        "fn f() { vec![crate::slurm::tag::model(x)] }",
    ] {
        let found = Source::load().with("agent::judge", line).upward_imports();
        assert!(found.contains(&"agent::judge -> slurm::tag".into()), "{line}");
    }
}

#[test]
fn a_pure_room_touches_no_clock_file_or_socket() {
    assert_eq!(Source::load().impurities(), [""; 0]);
    for line in [
        "use std::time::{Duration, Instant};",
        "use std::{fmt, fs};",
        "use std::net::UdpSocket;",
        "use crate::base::clock::now;",
        "use crate::base::table::Table;",
        "fn f(file: &Path) -> bool { file.exists() }",
        "fn f() -> f64 { fastrand::f64() }",
        "fn f() { eprintln!() }",
    ] {
        assert_ne!(Source::load().with("pace::solver", line).impurities(), [""; 0], "{line}");
    }
}

#[test]
fn only_the_registry_chooses_a_method() {
    assert_eq!(Source::load().uses_of_methods(), [""; 0]);
    let line = "fn f(p: Policy) -> bool { p.placer == &crate::place::placers::titan::Titan }";
    let found = Source::load().with("sim::queue", line).uses_of_methods();
    assert_eq!(found, ["sim::queue -> place::placers::titan"]);
}

#[test]
fn the_contributors_guide_lists_the_same_rooms() {
    let guide = std::fs::read_to_string(format!("{ROOT}/CONTRIBUTING.md")).unwrap();
    let row = |line: &str| {
        let (name, rest) = line.strip_prefix("| `src/")?.split_once("` |")?;
        Some((name.to_owned(), rest.starts_with(" yes |")))
    };
    let expected = ROOMS.map(|name| (name.to_owned(), PURE.contains(&name)));
    assert_eq!(guide.lines().filter_map(row).collect::<Vec<_>>(), expected);
}
