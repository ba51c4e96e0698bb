//! Jobs' times and the nodes' counters, from the C API to the loss, the flags and the history.

use serde_json::json;
use stagger::internal::{
    Adder, Blame, Fallback, Laps, Loss, Reason, Report, Split, Times, history, loss, report, store,
};

use crate::host::sites::{node, pods};
use crate::host::{Host, Job, Node, Offer, c};

const SETTINGS: &str = "[fabric]\nnode_gbps = 50\noversubscription = 4\n\
    [models.m]\nperiod_ms = 200\nbursts = [{ start_ms = 110, length_ms = 90, gbps = 50 }]\n";
const OBSERVE: &str = "mode = 'observe'\n";
const COUNTED: &str = "[prometheus]\nurl = 'http://localhost'\n";
const ROUND_MS: f64 = 300_000.0;
/// The computing, the mean exchange and the quickest.
const WELL: [f64; 3] = [110.0, 90.0, 90.0];
const SLOW: [f64; 3] = [110.0, 450.0, 450.0];

/// The leaves s0 to s3, with four nodes each, and an uplink of one node's rate.
fn site(top: &str, more: &str) -> Host {
    Host::new(&pods(1, 4, 4), &format!("{top}{SETTINGS}{more}"))
}

fn start(host: &mut Host, jobs: &[(u32, &str, &str)]) {
    jobs.iter().for_each(|&(id, tag, nodes)| _ = host.start(Job::new(id, tag, nodes)));
    host.tend();
}

fn edit_report(job: &mut Job, edit: impl FnOnce(&mut Report)) {
    let comment = job.comment.to_str().unwrap();
    let mut report =
        report::find(comment).map_or(Report { job: job.id, ..Report::default() }, Result::unwrap);
    edit(&mut report);
    job.comment = c(report::written_into(&report, comment).unwrap());
}

/// Five minutes pass, in which these jobs send 4,500 megabits an iteration, and then report.
fn round(host: &mut Host, jobs: &[(u32, [f64; 3])]) {
    let since_ms = host.now_ms;
    for &(id, [quiet_ms, exchange_ms, lately_ms]) in jobs {
        edit_report(host.job(id), |report| {
            let best = Split { quiet_ms, exchange_ms: lately_ms, megabits: 4500.0 };
            let times =
                report.times.get_or_insert(Times { since_ms, best, ..Times::default() }.into());
            let laps = (ROUND_MS / (quiet_ms + exchange_ms)).floor();
            times.all += Laps(laps, ROUND_MS);
            times.sampled += laps;
            times.sum.quiet_ms += laps * quiet_ms;
            times.sum.exchange_ms += laps * exchange_ms;
            times.sum.megabits += laps * 4500.0;
            times.lately_ms = Some(lately_ms);
        });
    }
    host.now_ms += ROUND_MS as u64;
    for _ in 0..2 {
        host.sync();
        while host.work() {}
        host.tend();
    }
}

fn loss_of(host: &Host, id: u32) -> Option<Loss> {
    loss::find(host.running[&id].system_comment.borrow().to_str().unwrap(), id)
}

/// Each cause that costs an iteration a millisecond or more, with the job and the places that it names.
fn causes(host: &Host, id: u32) -> Vec<String> {
    let loss = loss_of(host, id).unwrap();
    let each = |ms: f64| (ms / loss.all.0).round();
    let named = loss.causes.iter().filter(|it| each(it.ms) > 0.0).map(|it| {
        let names =
            it.job.iter().map(u32::to_string).chain(it.at.nodes.clone()).chain(it.at.links.clone());
        format!("{:?} {} {}", it.blame, each(it.ms), Vec::from_iter(names).join(","))
    });
    let computing_ms = each(loss.lost_ms(Blame::Computing));
    named.chain((computing_ms > 1.0).then(|| format!("Computing {computing_ms}"))).collect()
}

fn flags(host: &Host) -> Vec<String> {
    let name = |line: &str| Some(line.strip_prefix("stagger_slow{")?.split('"').nth(3)?.to_owned());
    let mut names: Vec<_> = host.metrics().lines().filter_map(name).collect();
    names.sort();
    names
}

fn count(host: &mut Host, gbps: serde_json::Value, more: serde_json::Value) {
    host.now_ms += 200_000;
    let mut data = json!({"time_ms": host.now_ms, "window_s": 120, "gbps": gbps});
    data.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    host.write("stagger/traffic.json", &json!({"version": 1, "data": data}).to_string());
    host.settle();
    host.settle();
}

/// What a tagged job gets of these nodes, of which stock chose the first `wanted`.
fn placed(host: &Host, tag: &str, nodes: &[usize], wanted: usize) -> Vec<usize> {
    let offered =
        nodes.iter().enumerate().map(|(at, &number)| Node { chosen: at < wanted, ..node(number) });
    let offer = Offer { nodes: offered.collect(), wanted, ..Offer::default() };
    let places = host.offer(&Job::new(99, tag, ""), &offer).unwrap_or((0..wanted).collect());
    places.into_iter().map(|at| nodes[at]).collect()
}

fn measured_gpu_hours(host: &Host) -> (f64, usize) {
    let mut adder = Adder::new(0);
    let unread =
        history::read(&host.folder.path().join("stagger"), "", |it| adder.add(it)).unwrap();
    ((adder.finish().measured_gpu_hours * 1000.0).round() / 1000.0, unread)
}

#[test]
fn each_cause_gets_its_own_part_of_the_loss() {
    for (nodes, times, expected) in [
        ("n[0,4]", WELL, &[][..]),
        ("n[0,4]", [170.0, 90.0, 90.0], &["Computing 60"]),
        ("n[0,4]", SLOW, &["Slow 360 n0,n4,s0-p0,s1-p0"]),
        ("n[0,4]", [110.0, 140.0, 90.0], &["Unexplained 50 "]),
        ("n[0,4,1,5]", [110.0, 180.0, 180.0], &["Order 90 s0-p0,s1-p0"]),
    ] {
        let mut host = site(OBSERVE, "");
        start(&mut host, &[(1, "model:m", nodes)]);
        round(&mut host, &[(1, times)]);
        assert_eq!(causes(&host, 1), expected, "{times:?}");
    }
}

#[test]
fn a_job_with_no_earlier_run_has_its_best_worked_out_from_the_link() {
    let mut host = site(OBSERVE, "[[fabric.override]]\nswitches = 's2'\ngbps = 25\n");
    start(&mut host, &[(1, "model:auto", "n[0,4,1,5]"), (2, "model:auto", "n[8,12]")]);
    round(&mut host, &[1, 2].map(|id| (id, [110.0, 180.0, 180.0])));
    assert_eq!(
        [causes(&host, 1), causes(&host, 2)],
        [["Order 90 s0-p0,s1-p0"], ["Narrow 90 s2-p0"]]
    );
}

#[test]
fn a_loud_neighbour_is_named_and_an_idle_one_is_not() {
    for (private, named) in
        [("", "2,"), ("PrivateData=usage,Jobs\n", ""), ("PrivateData=all\n", "")]
    {
        let mut host = site(OBSERVE, COUNTED);
        host.write("slurm.conf", &format!("ClusterName=test\nPartitionName=main\n{private}"));
        assert!(host.load());
        host.sync();
        start(&mut host, &[(1, "model:m", "n[0,4]"), (2, "", "n[1,5]"), (3, "", "n[2,6]")]);
        count(&mut host, json!({"n1": 48, "n5": 48, "n2": 0, "n6": 0.01}), json!({}));
        round(&mut host, &[(1, [110.0, 270.0, 270.0])]);
        assert_eq!(causes(&host, 1), [format!("Shared 180 {named}s0-p0,s1-p0")]);
        assert_eq!(flags(&host), [""; 0]);
    }
}

#[test]
fn an_idle_neighbour_stops_no_pacing_for_as_long_as_the_counters_are_fresh() {
    let mut host = site(
        "",
        &format!("{COUNTED}[placement]\nbackground = 0.5\n[controller]\nconfirm_s = 9999"),
    );
    start(&mut host, &[(1, "model:m", "n[0,4]"), (2, "model:m", "n[1,5]"), (3, "", "n[2,6]")]);
    let is_paced = |host: &Host| host.running[&1].token().unwrap().reason == Reason::Paced;
    let idle = || json!({"n2": 0.0, "n6": 0.0});
    host.settle();
    assert!(!is_paced(&host));
    count(&mut host, idle(), json!({}));
    assert!(is_paced(&host) && host.metrics().contains("\nstagger_traffic_up 1\n"));
    count(&mut host, idle(), json!({"error": "the server is down"}));
    assert!(!is_paced(&host) && host.metrics().contains("\nstagger_traffic_up 0\n"));
    count(&mut host, idle(), json!({}));
    assert!(is_paced(&host));
    (0..6).for_each(|_| host.settle());
    assert!(!is_paced(&host));
}

#[test]
fn placement_avoids_the_loud_one_of_two_untagged_jobs() {
    for (loud, expected) in [(["n0", "n4"], [9, 13]), (["n8", "n12"], [1, 5])] {
        let mut host = site("", COUNTED);
        start(&mut host, &[(1, "", "n[0,4]"), (2, "", "n[8,12]")]);
        let mut gbps = json!({"n0": 0, "n4": 0, "n8": 0, "n12": 0});
        loud.iter().for_each(|node| gbps[node] = json!(45));
        count(&mut host, gbps, json!({}));
        assert_eq!(placed(&host, "model:m", &[1, 9, 5, 13], 2), expected);
    }
}

#[test]
fn other_jobs_narrow_the_suspects_down_and_a_repair_clears_them() {
    let mut host = site("", "");
    start(&mut host, &[(1, "model:m", "n[0,4]")]);
    round(&mut host, &[(1, SLOW)]);
    assert_eq!(flags(&host), ["n0", "n4"]);
    for (id, nodes, times, flagged) in [
        (2, "n[0,1]", WELL, &["n4"][..]),
        (3, "n[5,8]", SLOW, &["s1-p0"]),
        (4, "n[6,12]", WELL, &[]),
    ] {
        host.end(id - 1);
        start(&mut host, &[(id, "model:m", nodes)]);
        round(&mut host, &[(id, times)]);
        assert_eq!(flags(&host), flagged, "after job {id}");
        host.restart();
        assert!(host.load());
        host.settle();
        assert_eq!(flags(&host), flagged, "after a restart");
    }
}

#[test]
fn every_placer_avoids_what_is_flagged_while_equal_nodes_are_free() {
    for policy in ["stagger", "cassini", "titan", "sjf-bco", "zone"] {
        let mut host = site(&format!("policy = '{policy}'\n"), COUNTED);
        let first = placed(&host, "model:m", &[0, 1, 2], 2)[0];
        let port = json!({format!("n{first}"): {"gbps": 10, "due_gbps": 50}});
        count(&mut host, json!({"n0": 0}), json!({"slow_ports": port}));
        assert!(!placed(&host, "model:m", &[0, 1, 2], 2).contains(&first), "{policy}");
        assert_eq!(placed(&host, "model:m", &[0, 1, 2], 3).len(), 3);
        assert_eq!(placed(&host, "", &[0, 1, 2], 2), [0, 1]);

        start(&mut host, &[(1, "model:m", "n[4,8]"), (2, "model:m", "n[5,12]")]);
        (0..2).for_each(|_| round(&mut host, &[(1, SLOW), (2, SLOW)]));
        assert!(flags(&host).contains(&"s1-p0".into()));
        assert_eq!(placed(&host, "model:m", &[6, 9, 13], 2), [9, 13], "{policy}");
        assert_eq!(placed(&host, "model:m", &[6, 7, 13], 2), [6, 7], "{policy}");
    }
}

#[test]
fn a_node_that_the_monitoring_calls_sick_is_flagged_and_avoided() {
    let mut host = site("", "");
    std::fs::create_dir(host.folder.path().join("health")).unwrap();
    let rows = ["n0,n1,10", "n0,n2,10", "n1,n2,50", "n2,n3,50"]
        .map(|row| format!("{},{row}\n", host.now_ms));
    host.write("health/a.csv", &format!("time,source,destination,gbps\n{}", rows.concat()));
    assert!(host.configure(&format!("{SETTINGS}[health]\nfolder = 'health'")));
    host.settle();
    assert_eq!(
        (flags(&host), placed(&host, "model:m", &[0, 1, 2], 2)),
        (vec!["n0".into()], vec![1, 2])
    );
}

#[test]
fn a_slow_profile_is_not_learned_and_a_forgotten_one_stays_forgotten() {
    let mut host = site("", "");
    let periods_ms = |host: &Host| {
        let learned = store::read(&host.folder.path().join("stagger/profiles.json")).unwrap();
        Vec::from_iter(learned.iter().map(|it| it.profile.period_ms))
    };
    start(&mut host, &[(1, "model:auto", "n[0,1]")]);
    host.job(1).report(200.0, 0.01, &[[0.0, 90.0, 50.0]]);
    host.settle();
    start(&mut host, &[(2, "model:auto", "n[4,5]")]);
    host.job(2).report(560.0, 0.01, &[[0.0, 450.0, 10.0]]);
    round(&mut host, &[(2, SLOW)]);
    host.end(2);
    // It sends other bytes, so only the flag says that it is slow.
    start(&mut host, &[(3, "model:auto", "n[4,6]")]);
    host.job(3).report(900.0, 0.01, &[[0.0, 800.0, 10.0]]);
    host.settle();
    assert_eq!(periods_ms(&host), [200.0]);

    for (model, left) in [("bert", &[200.0][..]), ("AUTO", &[])] {
        let request = json!({"version": 1, "data": {"model": model, "before_ms": host.now_ms}});
        host.write("stagger/forget-1.json", &request.to_string());
        host.settle();
        round(&mut host, &[(1, WELL)]);
        host.settle();
        assert_eq!(periods_ms(&host), left);
        assert!(!host.folder.path().join("stagger/forget-1.json").exists());
    }
    host.restart();
    assert!(host.load());
    host.settle();
    assert_eq!(periods_ms(&host), [0.0; 0]);
}

#[test]
fn a_crash_loses_no_time_and_counts_none_twice() {
    let mut host = site("", "");
    let folder = host.folder.path().join("stagger");
    start(&mut host, &[(1, "model:m", "n[0,4]")]);
    (0..10).for_each(|_| round(&mut host, &[(1, WELL)]));
    let before = std::fs::read(folder.join("measured.json")).unwrap();
    (0..5).for_each(|_| round(&mut host, &[(1, WELL)]));
    host.restart();
    std::fs::write(folder.join("measured.json"), before).unwrap();
    let written = std::fs::read_to_string(folder.join("history/000001.jsonl")).unwrap();
    host.write("stagger/history/000001.jsonl", &format!("{written}{}", &written[..40]));
    assert!(host.load());
    (0..3).for_each(|_| round(&mut host, &[(1, WELL)]));
    let ended = host.end(1);
    host.settle();
    // 18 rounds of five minutes on 16 GPUs.
    assert_eq!(measured_gpu_hours(&host), (24.0, 1));
    assert!(loss::find(ended.system_comment.borrow().to_str().unwrap(), 1).is_some());
    assert!(loss::find(host.start(ended).system_comment.borrow().to_str().unwrap(), 1).is_none());
}

#[test]
fn a_job_cannot_book_more_time_than_it_has_run() {
    let mut host = site("", "");
    start(&mut host, &[(1, "model:m", "n[0,4]")]);
    let started_ms = host.now_ms;
    round(&mut host, &[(1, WELL)]);
    for (since_ms, ms) in
        [(started_ms, 1e12), (0, 1e6), (started_ms + 1, ROUND_MS), (u64::MAX, 1.0)]
    {
        edit_report(host.job(1), |it| {
            it.times = Some(Times { since_ms, all: Laps(1e6, ms), ..Times::default() }.into())
        });
        host.settle();
    }
    assert_eq!(loss_of(&host, 1).unwrap().all.1, ROUND_MS);
}

#[test]
fn the_history_keeps_to_its_size_and_loses_the_oldest() {
    let mut host = site("", "[controller]\nhistory_mib = 1");
    for id in 1..=6000 {
        start(&mut host, &[(id, "model:m", "n[0,1]")]);
        host.end(id);
        if id % 100 == 0 {
            host.settle();
        }
    }
    let folder = host.folder.path().join("stagger");
    let sizes =
        folder.join("history").read_dir().unwrap().map(|it| it.unwrap().metadata().unwrap().len());
    assert!((800_000..=1 << 20).contains(&sizes.sum::<u64>()));
    let has = |id: u32| {
        let mut lines = 0;
        history::read(&folder, &format!("\"job\":{id},"), |_| lines += 1).unwrap();
        lines
    };
    assert_eq!([has(1), has(6000)], [0, 1]);
}

#[test]
fn a_seeded_share_of_the_jobs_is_left_to_slurm_for_good() {
    let controls = |seed: u32| {
        let mut host = site("", &format!("[experiment]\nstock_share = 0.25\nseed = {seed}"));
        let mut found = Vec::new();
        for id in 1..=200 {
            let offer =
                Offer { nodes: [0, 4, 1, 5].map(node).into(), wanted: 4, ..Offer::default() };
            let is_left = host.offer(&Job::new(id, "model:m", ""), &offer).is_none();
            let token = host.start(Job::new(id, "model:m", "n[0,4,1,5]")).token().unwrap();
            assert_eq!(
                (token.fallback == Some(Fallback::Experiment), token.order.is_none()),
                (is_left, is_left)
            );
            if is_left && found.is_empty() {
                host.restart();
                assert!(host.load());
                host.settle();
                assert_eq!(host.running[&id].token().unwrap().reason, Reason::Control);
            }
            found.extend(is_left.then_some(id));
            host.end(id);
        }
        found
    };
    assert!((35..=65).contains(&controls(1).len()));
    assert!(controls(1) == controls(1) && controls(1) != controls(2));
}

#[test]
fn neighbours_are_set_free_together_in_one_round_of_25_but_never_at_first() {
    let mut host = site("", "");
    let (began_ms, mut free) = (host.now_ms, Vec::new());
    start(&mut host, &[(1, "model:m", "n[0,4]"), (2, "model:m", "n[1,5]")]);
    for _ in 0..250 {
        round(&mut host, &[(1, WELL), (2, WELL)]);
        let [one, other] = [1, 2].map(|id| host.running[&id].token().unwrap().free_ms.unwrap());
        assert!(one == other && one[0] > began_ms + 900_000 && one[1] > host.now_ms);
        free.extend((one[0] <= host.now_ms).then_some(one[0]));
    }
    assert!((9..=11).contains(&free.len()), "{free:?}");
}

#[test]
fn no_numbers_in_a_report_harm_the_controller_or_its_files() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut host = site(OBSERVE, "");
    start(&mut host, &[(1, "model:m", "n[0,4,1,5]"), (2, "model:auto", "n[2,8]")]);
    for _ in 0..1500 {
        let (since_ms, id) = (host.now_ms, random.u32(1..=2));
        let mut any = || random.choice([0.0, 1e-300, 0.5, 1.0, 90.0, 4500.0, 1e14]).unwrap();
        let mut laps = || Laps(f64::floor(any()), any());
        let (all, paced, free, Laps(sampled, held_ms)) = (laps(), laps(), laps(), laps());
        let (sum, best, lately_ms) =
            ([any(), any(), any()].into(), [any(), any(), any()].into(), Some(any()));
        let times = Times {
            since_ms,
            all,
            paced,
            free,
            sampled,
            held_ms,
            sum,
            best,
            lately_ms,
            ..Times::default()
        };
        let report = Report { job: id, times: Some(times.into()), ..Report::default() };
        host.job(id).comment = c(report::written_into(&report, "model:m").unwrap());
        host.now_ms += 60_000;
        host.sync();
        host.tend();
        let saved =
            std::fs::read_to_string(host.folder.path().join("stagger/measured.json")).unwrap();
        let optional = ["gbps", "times", "counted_nodes", "counters_error"];
        assert!(
            !optional
                .iter()
                .fold(saved.clone(), |text, key| text.replace(&format!("\"{key}\":null"), ""))
                .contains("null"),
            "{saved}"
        );
    }
    let loss = loss_of(&host, 1).unwrap();
    assert!(
        loss.all.1 > 0.0
            && loss.network_ms() <= loss.all.1 + 1500.0
            && loss.paced.1 <= loss.all.1 + 1500.0
    );
    assert!(!host.metrics().contains("NaN") && !host.metrics().contains(" inf"));
}

#[test]
fn a_job_that_runs_again_is_not_blamed_on_its_last_nodes() {
    let mut host = site("", "");
    start(&mut host, &[(1, "model:m", "n[0,1]")]);
    round(&mut host, &[(1, SLOW)]);
    host.end(1);
    start(&mut host, &[(1, "model:m", "n[4,5]")]);
    round(&mut host, &[(1, SLOW)]);
    assert_eq!(causes(&host, 1), ["Slow 360 n4,n5"]);
}

#[test]
fn a_first_run_on_a_slow_node_is_in_doubt_and_misleads_no_later_one() {
    let mut host = site("", "");
    start(&mut host, &[(1, "model:auto", "n[0,1]")]);
    host.job(1).report(530.0, 0.01, &[[0.0, 450.0, 10.0]]);
    round(&mut host, &[(1, [80.0, 450.0, 450.0])]);
    assert_eq!((loss_of(&host, 1).unwrap().doubt, flags(&host)), (Some([10.0, 50.0]), vec![]));
    start(&mut host, &[(2, "model:auto", "n[4,5]"), (3, "model:m", "n[8,9]")]);
    round(&mut host, &[(2, WELL), (3, [80.0, 480.0, 450.0])]);
    assert_eq!((loss_of(&host, 2).unwrap().doubt, causes(&host, 2)), (None, vec![]));
    assert_eq!(causes(&host, 3), ["Slow 360 n8,n9"]);
}
