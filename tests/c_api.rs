//! The header, and a C program that uses it.

use std::path::Path;
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn header_is_what_cbindgen_makes() {
    let config = cbindgen::Config::from_file(format!("{ROOT}/cbindgen.toml")).unwrap();
    let builder =
        cbindgen::Builder::new().with_config(config).with_src(format!("{ROOT}/src/ffi/mod.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);
    let path = format!("{ROOT}/include/stagger.h");
    if std::env::var_os("STAGGER_WRITE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(
        std::fs::read(&path).unwrap() == generated,
        "include/stagger.h has drifted: run `make header`"
    );
}

#[test]
fn c_client_places_paces_and_gates_cleanly_under_valgrind() {
    let folder = tempfile::tempdir().unwrap();
    let client = folder.path().join("client");
    let libraries = std::env::current_exe().unwrap().with_file_name("");
    let target = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let compiler = cc::Build::new()
        .host(&target)
        .target(&target)
        .opt_level(1)
        .warnings_into_errors(true)
        .cargo_metadata(false)
        .include(format!("{ROOT}/include"))
        .get_compiler();
    let mut compile = compiler.to_command();
    compile.arg(format!("{ROOT}/tests/c/client.c")).arg("-o").arg(&client);
    assert!(compile.arg("-L").arg(&libraries).arg("-lstagger").status().unwrap().success());

    let output = Command::new(env!("CARGO_BIN_EXE_stagger"))
        .args(["run", "/usr/bin/valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full"])
        .arg("--show-leak-kinds=definite")
        .arg("--errors-for-leak-kinds=definite")
        .args([&client, &Path::new(ROOT).join("tests/c/slurm.conf"), folder.path()])
        .env_clear()
        .env("LD_LIBRARY_PATH", &libraries)
        .envs([("SLURM_JOB_ID", "7"), ("STAGGER_JOB_ID", "7")])
        .envs([("STAGGER_PERIOD_MS", "100"), ("STAGGER_SHIFT_MS", "20")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
