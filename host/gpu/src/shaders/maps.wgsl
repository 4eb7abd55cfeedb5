// Inversion, with a thread a pixel.

// A plane for each component, then one of mean squared residuals. In place of one of those stands
// EXCLUDED for a pixel with no values, and DEFERRED for one that is left to the host.
@group(0) @binding(2) var<storage, read_write> maps: array<f32>;

@compute @workgroup_size(TILE)
fn invert(@builtin(global_invocation_id) id: vec3u) {
    let pixel = id.x;
    if pixel >= pixel_count {
        return;
    }
    let settled = solve(pixel);
    var squares = vec4f();
    for (var band = 0u; band < BANDS; band++) {
        let measured = measure_again(pixel, band);
        var residual = measured.value;
        for (var r = 0u; r < RANK; r++) {
            residual -= bands[band].signature[r] * abundance[r];
        }
        squares += select(vec4f(), residual * residual, measured.present);
    }
    for (var r = 0u; r < RANK; r++) {
        maps[r * pixel_count + pixel] = abundance[r];
    }
    let mean_square = select(dot(squares, vec4(1.0)) / f32(max(observed, 1u)), EXCLUDED, observed == 0u);
    maps[RANK * pixel_count + pixel] = select(DEFERRED, mean_square, settled && loops_still_run());
}
