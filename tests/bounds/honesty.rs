//! A measurement changes what it measured, for the user who measured it, and nothing else.

use crate::host::sites::pods;
use crate::host::{Host, Job};

#[test]
fn a_measurement_keeps_who_sends_to_whom() {
    let mut host = Host::new(&pods(1, 2, 4), "[fabric]\nnode_gbps = 100\noversubscription = 4");
    let order = host.start(Job::new(1, "model:gpt2", "n[0-7]")).token().unwrap().order;
    assert!(order.is_some());
    let bursts =
        [[41.0, 0.5, 100.0], [82.0, 0.5, 100.0], [123.0, 0.5, 100.0], [380.0, 100.0, 100.0]];
    host.job(1).report(480.0, 0.03, &bursts);
    host.settle();
    host.end(1);
    let next = host.start(Job::new(2, "model:gpt2", "n[0-7]")).token().unwrap();
    assert_eq!(next.order, order);
    assert!((480..500).contains(&next.predicted_ms), "{}", next.predicted_ms);
}

#[test]
fn one_users_report_does_not_set_anothers_priority() {
    let settings = "[fabric]\nnode_gbps = 50\noversubscription = 2\n[priority]\nrule = 'network'";
    let additions = |users: [u32; 2]| {
        let mut host = Host::new(&pods(1, 2, 2), settings);
        for (user, period_ms, burst) in
            [(1, 300.0, [10.0, 280.0, 50.0]), (2, 1000.0, [990.0, 2.0, 1.0])]
        {
            host.start(Job { user, ..Job::new(user, "model:auto", "n[1,3]") });
            host.job(user).report(period_ms, 0.03, &[burst]);
            host.settle();
            host.end(user);
        }
        host.start(Job::new(9, "model:xlm", "n[0,2]"));
        host.settle();
        let waiting = |user| Job { user, min_nodes: 2, ..Job::new(10 + user, "model:auto", "") };
        users.map(|user| host.priority(&waiting(user)).unwrap())
    };
    let ([heavy, light], reversed) = (additions([1, 2]), additions([2, 1]));
    assert!(light > 2 * heavy && reversed == [light, heavy], "{heavy}, {light}, {reversed:?}");
}
