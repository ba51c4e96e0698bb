//! Having NCCL load the plugin, unless that would displace the site's own profiler.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::base::input::quoted;
use crate::launch::job;

/// RCCL reads it too. A whole path works for both, whereas they complete a name differently.
pub(in crate::launch) const PLUGIN: &str = "NCCL_PROFILER_PLUGIN";
const FILE: &str = "libnccl-profiler-stagger.so";
const BESIDE: &str = "the NCCL plugin runs beside another profiler, which needs NCCL 2.32.7 or later; an older one loads neither";

/// Beside the command, as in a container, or where it was installed with it, or in `lent`.
fn library(lent: Option<&Path>) -> Option<PathBuf> {
    let command = std::env::current_exe().ok()?;
    let folder = command.parent()?;
    let installed = ["lib", "lib64"].map(|lib| folder.with_file_name(lib).join("stagger"));
    let folders = [folder.to_owned()].into_iter().chain(installed).chain(lent.map(Path::to_owned));
    folders.map(|folder| folder.join(FILE)).find(|path| path.is_file())
}

/// Puts it where a container can see it.
pub(in crate::launch) fn lend(folder: &Path) {
    // Without the copy, the inner `stagger run` says that it has no plugin.
    library(None).map(|library| std::fs::copy(library, folder.join(FILE)));
}

/// The value for `PLUGIN`, if the plugin is to be loaded, and a line for the job's output.
/// `is_expected` says whether a missing library is worth that line.
pub(in crate::launch) fn variable(
    lent: Option<&Path>,
    is_expected: bool,
) -> (Option<String>, Option<String>) {
    let is_ours = |name: &&str| *name == "stagger" || name.ends_with(FILE);
    let Some(ours) = library(lent) else {
        let why = format!(
            "NCCL runs without stagger's plugin: there is no {FILE} beside this command or in ../lib/stagger"
        );
        return (None, is_expected.then_some(why));
    };
    let ours = ours.to_string_lossy();
    let Some(theirs) = setting(PLUGIN).or_else(found_by_nccl) else {
        return (Some(ours.into()), None);
    };
    let names = || theirs.split(',').map(str::trim);
    if names().any(|name| is_ours(&name)) {
        let list = names().map(|name| if is_ours(&name) { &ours } else { name }).join(",");
        return (Some(list), (names().count() > 1).then(|| BESIDE.into()));
    }
    let why = match theirs.eq_ignore_ascii_case("none") {
        true => format!("{PLUGIN} is none"),
        false => format!(
            "NCCL has the profiler {}; set {PLUGIN}=stagger to replace it or, from NCCL 2.32.7, add \",stagger\" to its name",
            quoted(&theirs)
        ),
    };
    (None, Some(format!("the NCCL plugin stands aside: {why}")))
}

/// A variable, or else its line in one of NCCL's files.
fn setting(name: &str) -> Option<String> {
    let in_home = |file: &str| Some(format!("{}/.{file}", job::variable("HOME")?));
    let files = ["nccl.conf", "rccl.conf"].into_iter().flat_map(|file| {
        [job::variable("NCCL_CONF_FILE").or_else(|| in_home(file)), Some(format!("/etc/{file}"))]
    });
    let in_file = |file: String| {
        let text = crate::base::files::read(file.as_ref()).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    job::variable(name).or_else(|| files.flatten().find_map(in_file)).filter(|it| !it.is_empty())
}

/// The profiler that NCCL loads when it is told of none: one of the usual name, or one inside the
/// network's plugin.
fn found_by_nccl() -> Option<String> {
    let folders = job::variable("LD_LIBRARY_PATH").unwrap_or_default();
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let cache = String::from_utf8_lossy(&cache);
    let find = |name: &str| {
        let cached = cache.split('\0').map(PathBuf::from).filter(|path| path.ends_with(name));
        let listed = std::env::split_paths(&folders).map(|folder| folder.join(name));
        listed.chain(cached).find(|path| path.is_absolute() && path.is_file())
    };
    let has_profiler = |path: &PathBuf| {
        const SYMBOL: &[u8] = b"\0ncclProfiler_v";
        std::fs::read(path).is_ok_and(|bytes| bytes.windows(SYMBOL.len()).any(|it| it == SYMBOL))
    };
    let network = setting("NCCL_NET_PLUGIN");
    let of_library = |library: &str| {
        let networks = network.as_ref().map_or(vec![format!("{library}-net.so")], |names| {
            let forms = |name| [format!("{library}-net-{name}.so"), String::from(name)];
            names.split(',').flat_map(forms).collect()
        });
        let inside = || networks.iter().filter_map(|name| find(name)).find(has_profiler);
        find(&format!("{library}-profiler.so")).or_else(inside)
    };
    ["libnccl", "librccl"].into_iter().find_map(of_library).map(|path| path.display().to_string())
}
