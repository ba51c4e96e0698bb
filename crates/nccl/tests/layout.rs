//! Our layouts and constants, against the headers of the NCCL or RCCL source that `NCCL_SRC` names.

use std::mem::offset_of;
use std::process::Command;

use nccl_profiler_stagger::abi::{self, Coll, Descriptor, P2p, Profiler, ProxyOp};

/// Each as C++ has it, and as we do.
fn facts() -> Vec<(String, usize)> {
    let plugin = |name: &str, ours| (format!("offsetof(ncclProfiler_v4_t, {name})"), ours);
    let field = |name: &str, ours| (format!("offsetof(ncclProfilerEventDescr_v4_t, {name})"), ours);
    let event = |name: &str, ours: usize| field(name, offset_of!(Descriptor, event) + ours);
    let value = |name: &str, ours: usize| (name.to_owned(), ours);
    vec![
        value("sizeof(ncclProfiler_v4_t)", size_of::<Profiler>()),
        value("sizeof(ncclProfilerEventDescr_v4_t)", size_of::<Descriptor>()),
        value("sizeof(ncclProfilerEventDescr_v4_t::type)", 1),
        value("offsetof(ncclProfilerEventStateArgs_v4_t, proxyStep.transSize)", 0),
        plugin("init", offset_of!(Profiler, init)),
        plugin("startEvent", offset_of!(Profiler, start_event)),
        plugin("stopEvent", offset_of!(Profiler, stop_event)),
        plugin("recordEventState", offset_of!(Profiler, record_event_state)),
        plugin("finalize", offset_of!(Profiler, finalize)),
        field("parentObj", offset_of!(Descriptor, parent)),
        field("rank", offset_of!(Descriptor, rank)),
        event("coll.func", offset_of!(Coll, function)),
        event("coll.count", offset_of!(Coll, count)),
        event("coll.datatype", offset_of!(Coll, datatype)),
        event("coll.algo", offset_of!(Coll, algorithm)),
        event("p2p.func", offset_of!(P2p, function)),
        event("p2p.datatype", offset_of!(P2p, datatype)),
        event("p2p.count", offset_of!(P2p, count)),
        event("p2p.peer", offset_of!(P2p, peer)),
        event("proxyOp.peer", offset_of!(ProxyOp, peer)),
        event("proxyOp.isSend", offset_of!(ProxyOp, is_send)),
        event("proxyStep.step", 0),
        value("ncclProfileGroup", abi::GROUP.into()),
        value("ncclProfileColl", abi::COLL.into()),
        value("ncclProfileP2p", abi::P2P.into()),
        value("ncclProfileProxyOp", abi::PROXY_OP.into()),
        value("ncclProfileProxyStep", abi::PROXY_STEP.into()),
        value("ncclProfilerProxyStepSendPeerWait_v4", abi::SEND_PEER_WAIT as usize),
        value("ncclProfilerProxyStepSendWait", abi::SEND_WAIT as usize),
    ]
}

/// It stands for NCCL's `os.h` and `nccl.h`, which need CUDA.
const PRELUDE: &str = "#include <cstddef>\n#include <cstdint>\n#include <sys/types.h>\n\
    #define NCCL_OS_H_\ntypedef pid_t ncclPid_t;\ntypedef int ncclResult_t;\n\
    typedef void *ncclDebugLogger_t;\ntypedef void *cudaStream_t;\n#include \"nccl_profiler.h\"\n";

#[test]
fn layouts_and_constants_are_nccls() {
    let source = std::env::var("NCCL_SRC").expect("NCCL_SRC names a source tree");
    let checks =
        facts().into_iter().map(|(its, ours)| format!("static_assert({its} == {ours});\n"));
    let file = concat!(env!("CARGO_TARGET_TMPDIR"), "/nccl_layout.cc");
    std::fs::write(file, String::from(PRELUDE) + &checks.collect::<String>()).unwrap();
    let folders = ["include", "include/plugin"].map(|it| format!("-I{source}/src/{it}"));
    let mut compiler = Command::new("c++");
    let done = compiler.args(["-std=c++17", "-fsyntax-only", file]).args(folders).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
}
