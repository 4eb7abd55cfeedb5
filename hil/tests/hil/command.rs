//! The commands that take `--port`, and the log.

use clap::Parser;
use fluomix::command::{Context, device, live};
use fluomix_hil::Rig;
use serde_json::Value;

#[derive(Parser)]
struct Live {
    #[command(flatten)]
    options: live::Options,
}

#[test]
fn live_needs_only_a_port() {
    let (rig, folder) = (Rig::start(), tempfile::tempdir().unwrap());
    drop(rig.link());
    let (port, out) = (rig.port(), folder.path().to_str().unwrap());
    let options = Live::parse_from(["live", "--port", &port, "--frames", "2", "--no-open", "--out", out]).options;
    live::run(&options, &Context::default()).unwrap();
    let summary: Value = serde_json::from_slice(&std::fs::read(folder.path().join("summary.json")).unwrap()).unwrap();
    assert_eq!([&summary["frames"], &summary["pixels"], &summary["lost_pixels"]], [2, 2 * 128 * 128, 0]);
    device::run(&device::Options { action: device::Action::Info { port: Some(port) } }, &Context::default()).unwrap();
}

#[test]
fn the_log_decodes() {
    let rig = Rig::emulated(&[]);
    rig.run(crate::pattern(Some(1)), crate::smaller_model()).finish();
    rig.emulator().unplug();
    let log = rig.emulator().log().join("\n");
    assert!(
        log.contains("INFO fluomix") && log.contains("width: 40") && log.contains("stopped at pixel 1200"),
        "{log}"
    );
}
