fn main() {
    // NCCL closes the library after its last communicator and may open it again. It stays loaded, so
    // that it maps the tally and opens the bells only once.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
