// The abundance step of AO-ADMM (Huang, Sidiropoulos and Liavas 2016) for one pixel.

const SIMPLEX_SWEEPS = RANK;

// Alternates between least squares and the projection on the constraint. False if that is too slow.
fn admm(unconstrained: Vector) -> bool {
    abundance = unconstrained;
    var dual = Vector();
    for (var iteration = 0u; iteration < ADMM_ITERATIONS; iteration++) {
        // inverse(G + rho I) (y + rho (b + u)), written around inverse(G) y so that it is exact there.
        var shifted = unconstrained;
        for (var q = 0u; q < RANK; q++) {
            let pull = abundance[q] + dual[q] - unconstrained[q];
            for (var r = 0u; r < RANK; r++) {
                shifted[r] += pull * mixing.relaxation[r][q / 4u][q % 4u];
            }
            shifted[q] -= dual[q];
        }
        var threshold = 0.0;
        if SUM_TO_ONE {
            threshold = simplex_threshold(shifted);
        }
        var change = 0.0;
        var size = 0.0;
        for (var r = 0u; r < RANK; r++) {
            let projected = max(shifted[r] - threshold, 0.0);
            let next_dual = projected - shifted[r];
            change = max(change, max(abs(projected - abundance[r]), abs(next_dual - dual[r])));
            size = max(size, max(abs(shifted[r]), abs(unconstrained[r])));
            abundance[r] = projected;
            dual[r] = next_dual;
        }
        if change <= size * ADMM_TOLERANCE {
            return true;
        }
    }
    return false;
}

// The t for which max(v - t, 0) is the projection of v on the simplex (Michelot 1986).
fn simplex_threshold(values: Vector) -> f32 {
    let whole = 1.0 / mixing.scale[0].x;
    var kept = f32(RANK);
    var threshold = (total(values) - whole) / kept;
    for (var sweep = 1u; sweep < SIMPLEX_SWEEPS; sweep++) {
        var above = vec2(-whole, 0.0);
        for (var r = 0u; r < RANK; r++) {
            above += select(vec2f(), vec2(values[r], 1.0), values[r] > threshold);
        }
        if above.y == kept || above.y == 0.0 {
            break;
        }
        kept = above.y;
        threshold = above.x / kept;
    }
    return threshold;
}
