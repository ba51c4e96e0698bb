//! With the `bindgen` feature, reads the version from Slurm's public headers.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "bindgen")]
    bindgen::builder()
        .header_contents("slurm.h", "#include <slurm/slurm_version.h>")
        .allowlist_var("SLURM_VERSION_NUMBER")
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new().rerun_on_header_files(false)))
        .generate()
        .expect("the bindgen feature needs Slurm's public headers (libslurm-dev) and libclang")
        .write_to_file(std::env::var("OUT_DIR").expect("cargo sets it") + "/slurm.rs")
        .expect("OUT_DIR is writable");
}
