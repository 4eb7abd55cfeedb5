//! Links each binary with its own memory map.

fn main() {
    let root = env!("CARGO_MANIFEST_DIR");
    for board in ["nucleo-h723zg", "qemu"] {
        println!("cargo::rustc-link-arg-bin={board}=-L{root}/src/bin/{board}");
        println!("cargo::rerun-if-changed=src/bin/{board}/memory.x");
    }
    println!("cargo::rustc-link-search={root}");
    println!("cargo::rerun-if-changed=sections.x");
    for script in ["link.x", "defmt.x"] {
        println!("cargo::rustc-link-arg-bins=-T{script}");
    }
}
