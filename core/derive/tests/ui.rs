//! Programs that must not compile, with the message that each gets. Each has a twin that does.
//!
//! They are here so that they are built with no feature of `sortless`, whose crates would change the messages.

#[test]
fn slips_are_refused_and_their_twins_compile() {
    let names = |directory| {
        let names = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
        names
            .filter(|name| name.to_string_lossy().ends_with(".rs"))
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(names("tests/ui/fail"), names("tests/ui/pass"));

    let cases = trybuild::TestCases::new();
    cases.compile_fail("tests/ui/fail/*.rs");
    cases.pass("tests/ui/pass/*.rs");
}
