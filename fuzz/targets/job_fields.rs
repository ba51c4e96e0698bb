//! Tags, reports and tokens, through the controller and its planner.
#![no_main]

use stagger::internal::{Controller, Files, Learned, SlurmJob, UnixTime};

libfuzzer_sys::fuzz_target!(|text: &str| {
    static FILES: std::sync::LazyLock<Files> = std::sync::LazyLock::new(|| {
        Files::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../conf/slurm.conf").as_ref(), None)
            .unwrap()
    });
    let mut controller = Controller::new(FILES.site(&[]).unwrap(), Learned::default());
    let (comment, system_comment) = text.split_once('\n').unwrap_or((text, ""));
    let neighbour =
        SlurmJob { id: 2, comment: "model:mine", nodes: "n[02,06]", ..SlurmJob::default() };
    for _ in 0..2 {
        controller.begin_sync();
        controller.sync(
            SlurmJob { id: 1, comment, system_comment, nodes: "n[01,05]", ..neighbour },
            UnixTime::from_ms(0),
        );
        controller.sync(neighbour, UnixTime::from_ms(0));
        controller.finish_sync(UnixTime::from_ms(0));
        controller.scheduler.settle();
    }
});
