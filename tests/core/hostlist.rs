use proptest::prelude::*;
use stagger::internal::hostlist::{compress, expand};

use crate::story::{assert_says, seeded};

#[test]
fn ranges_are_padded_to_their_low_end() {
    assert_eq!(expand("n[08-10],m[8-010]").unwrap(), ["n08", "n09", "n10", "m8", "m9", "m10"]);
}

#[test]
fn brackets_multiply_and_order_and_duplicates_stay() {
    let names = expand("r[2,1]n[1-2]-ib x,,x").unwrap();
    assert_eq!(names, ["r2n1-ib", "r2n2-ib", "r1n1-ib", "r1n2-ib", "x", "x"]);
}

#[test]
fn errors_name_the_cause() {
    for (list, cause) in [
        ("n[3-1]", "runs backwards"),
        ("n[1-2", "not closed"),
        ("n[a-c]", "not a number"),
        ("n[1-65537]", "more than 65536"),
        ("n[1-65536]x[1-65536]", "more than 262144"),
    ] {
        assert_says(expand(list).unwrap_err(), &[list, cause]);
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn compressed_names_expand_to_themselves(names in prop::collection::vec("(n|r1x)[01][0189]{0,2}|x", 0..20)) {
        prop_assert_eq!(expand(&compress(&names)).unwrap(), names);
    }

    #[test]
    fn what_expands_has_no_separator_left(list in "[n0-9,\\[\\] é-]{0,14}") {
        let names = expand(&list).unwrap_or_default();
        prop_assert!(names.iter().all(|name| !name.is_empty() && !name.contains(['[', ',', ' '])));
    }
}
