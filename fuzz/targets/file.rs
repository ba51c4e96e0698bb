/// The readers take paths. The first byte picks one of `names`, and the rest is that file.
pub fn written(data: &[u8], names: &[&'static str]) -> Option<(&'static str, std::path::PathBuf)> {
    let (choice, text) = data.split_first()?;
    let name = names[usize::from(*choice) % names.len()];
    let path = std::env::temp_dir().join(format!("stagger-fuzz-{}-{name}", std::process::id()));
    // No input may name a file of this machine.
    let includes = text.windows(5).any(|word| word.eq_ignore_ascii_case(b"clude"));
    (!includes || !text.contains(&b'/')).then(|| std::fs::write(&path, text).unwrap())?;
    Some((name, path))
}
