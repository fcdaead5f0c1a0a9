"""Each kernel's equation in plain NumPy. Nothing here imports streambss."""

import numpy as np


def log_mel(wave, rate_hz, fft_length):
    """Section III's front end for a whole recording."""
    emphasised = wave - 0.97 ** (16_000 / rate_hz) * np.concatenate([[0], wave[:-1]])
    length = round(0.025 * rate_hz)
    starts = np.floor(np.arange(len(wave)) * (rate_hz / 200)).astype(int)
    starts = starts[starts + length <= len(wave)]
    taper = np.sin(np.pi * np.arange(1, length + 1) / (length + 1)) ** 2
    power = np.abs(np.fft.rfft(emphasised[starts[:, None] + np.arange(length)] * taper, fft_length)) ** 2

    top_mel = 2595 * np.log10(1 + min(8000, rate_hz / 2) / 700)
    edges = 700 * (10 ** (np.linspace(0, top_mel, 14) / 2595) - 1)
    hz = np.arange(power.shape[1])[:, None] * rate_hz / fft_length
    rising, falling = (hz - edges[:-2]) / np.diff(edges)[:-1], (edges[2:] - hz) / np.diff(edges)[1:]
    logs = np.log(power @ np.minimum(rising, falling).clip(0))
    return logs[: len(logs) // 2 * 2].reshape(-1, 2, 12).mean(axis=1)


def local_moments(before, after, weights, edges, powers):
    """Eq. 4 in two passes: {cell: (weight, mean position, mean velocity, central moments)}."""
    positions, velocities = (before + after) / 2, after - before
    places = [np.searchsorted(cuts, column) for cuts, column in zip(edges, positions.T, strict=True)]
    cells = np.ravel_multi_index(places, [edges.shape[1] + 1] * len(edges))

    result = {}
    for cell in np.unique(cells):
        w, x, v = weights[cells == cell], positions[cells == cell], velocities[cells == cell]
        mean = np.average(v, axis=0, weights=w)
        central = np.average(((v - mean)[:, None] ** powers).prod(axis=2), axis=0, weights=w)
        result[cell] = w.sum(), np.average(x, axis=0, weights=w), mean, central
    return result


def basis_functions(features, origin, projection, centres):
    z = ((features - origin) @ projection).clip(-100, 100)
    bumps = (1 + ((z[:, :, None] - centres) ** 2).sum(axis=1) / 64) ** -32.0
    return np.hstack([bumps / bumps.sum(axis=1, keepdims=True), 0.05 * z]), bumps.sum(axis=1) > 0.1


def stored(features, live, capacity):
    """The newest live rows, and whether each follows on from the one before."""
    rows = np.flatnonzero(live)[-capacity:]
    return features[rows], np.diff(rows) == 1


def stamped(rows, first, rate_hz, offset_s):
    kept = ~np.isnan(rows[:, 0])
    return (first + np.flatnonzero(kept)) / rate_hz + offset_s, rows[kept]


def legendre(values, degree):
    return np.polynomial.legendre.legvander(values, degree).T


def invariants(velocities):
    """Eqs. 6-8 for one cell's velocities: (N, 3), I_kkk to I_kkkkk, in no set order or sign."""
    centred = velocities - velocities.mean(axis=0)
    white = centred @ np.linalg.inv(np.linalg.cholesky(np.cov(centred.T, bias=True))).T
    fourth = np.einsum("tk,tl,tm,tm->kl", white, white, white, white)
    framed = white @ np.linalg.eigh(fourth)[1]
    return np.array([(framed**order).mean(axis=0) for order in (3, 4, 5)]).T


def multiquadrics(points, forms):
    lifted = np.c_[points, np.ones(len(points))]
    return np.c_[points, np.sqrt(np.einsum("pa,abk,pb->pk", lifted, forms, lifted))]


def limited(sigma, points, peaks, radius):
    limits = np.minimum(np.maximum(1, 1.2 * np.linalg.norm(points, axis=1) / radius)[:, None] * peaks, 1)
    return sigma.clip(-limits, limits)


def log_determinants(jacobians, fold):
    determinants = np.linalg.det(jacobians)
    held = np.maximum(determinants, fold)
    slopes = np.linalg.inv(jacobians).mT * (determinants / held)[:, None, None]
    return np.log(held) + (determinants - held) / fold, slopes


def farthest_points(points, priorities, most):
    chosen = [priorities.argmax()]
    while len(chosen) < min(most, len(points)):
        chosen.append(
            (np.linalg.norm(points[:, None] - points[chosen], axis=2).min(axis=1) * priorities).argmax()
        )
    return chosen


def stacked(spectra, lags):
    """x̄(t) as (bins, lags × microphones, t), oldest first."""
    count = spectra.shape[2] - lags + 1
    return np.concatenate([spectra[..., lag : lag + count] for lag in range(lags)], axis=1)


def weighted_covariances(spectra, weights):
    stack = stacked(spectra, spectra.shape[2] - weights.shape[2] + 1)
    return np.einsum("kft,fit,fjt->kfij", weights, stack.conj(), stack)


def eliminate_past(covariances, past, shrinkage):
    """The Schur complement of the past, and the predictor."""
    covariances = covariances * (1 + shrinkage * np.diag(np.arange(covariances.shape[2]) < past))
    predictor = -np.linalg.solve(covariances[..., :past, :past], covariances[..., :past, past:])
    return covariances[..., past:, past:] + covariances[..., past:, :past] @ predictor, predictor


def solo_powers(powers, decay, lead, share, settling):
    lags = np.subtract.outer(*2 * [np.arange(powers.shape[2])])
    held = powers @ np.tril(decay ** np.abs(lags)).T
    is_alone = held > lead * (held.sum(axis=0) - held)
    is_alone &= held.sum(axis=1, keepdims=True) > share * held.sum(axis=(0, 1))
    return (powers * is_alone)[..., settling:].sum(axis=2)


def convolved(taps, samples):
    """y_k(t) = Σ_m,τ taps[k, m, τ] x_m(t − τ)."""
    pairs = [zip(own, samples.T, strict=True) for own in taps]
    return np.transpose([sum(np.convolve(h, x)[: len(x)] for h, x in own) for own in pairs])


def difference_gram(samples, largest):
    """Σ d dᵀ, where d is each finite value's clipped step from the last finite one of its channel."""
    steps = np.zeros_like(samples)
    for values, own in zip(samples.T, steps.T, strict=True):
        finite = np.flatnonzero(np.isfinite(values))
        own[finite[1:]] = np.diff(values[finite]).clip(-largest, largest)
    return steps.T @ steps


def cross_moments(paths, units, lag, powers):
    """Σ F Fᵀ, Σ F(t) F(t + lag)ᵀ, Σ F f_i(s) and Σ ∂F/∂σ(s) f_i(s), the last by central differences."""

    def clipped(values, unit, reach=1.0):
        return reach * values / np.hypot(unit, values)

    def functions(path, own):
        state, velocity, acceleration = path.mean(axis=0), path[2] - path[0], path[0] - 2 * path[1] + path[2]
        variables = clipped(state, 2.5, 1.6), clipped(velocity, own[0]), clipped(acceleration, own[1])
        return np.prod(
            [legendre(x, 8)[own_powers] for x, own_powers in zip(variables, powers.T, strict=True)], 0
        )

    def each(changed):
        return np.array([functions(path, own) for path, own in zip(changed, units, strict=True)])

    values, count = each(paths), paths.shape[2]
    slopes = [
        (each(paths + 1e-6 * point) - each(paths - 1e-6 * point)) / 2e-6 for point in np.eye(3)[..., None]
    ]
    states = np.array([[legendre(clipped(x, 2.5, 1.6), 4) for x in path] for path in paths])
    return (
        values.reshape(-1, count) @ values.reshape(-1, count).T,
        values[..., lag:] @ values[..., :-lag].mT * count / (count - lag),
        np.einsum("nft,nsit->nfsi", values, states),
        np.einsum("snft,nsit->nfsi", slopes, states),
    )


def changes_by_octave(rows, octaves, retention):
    """For each lag of 2^k rows, the fading sums of the squared changes over one lag and over two."""
    sums = []
    for taken in (rows[:: 2**k] for k in range(octaves)):
        changes = np.square([taken[2:] - taken[1:-1], taken[2:] - taken[:-2]])
        changes = changes[:, np.isfinite(changes).all(axis=(0, 2))]
        sums.append(retention ** np.arange(changes.shape[1])[::-1] @ changes)
    return sums


def drift_variances_and_integrals(samples, dt, start, growth, growth_in_gap, noises):
    """One Kalman filter's variance of the drift, and y, ∫y and ∬y less their drifts: (3, samples, channels).

    The state is each term's residual and two derivatives of it. A NaN in `noises` marks a gap.
    """
    step = np.array([[1, dt, dt**2 / 2], [0, 1, dt], [0, 0, 1]])
    covariance, states, last = np.diag(start), np.zeros((samples.shape[1], 3, 3)), samples[0]
    variances, terms = np.zeros(len(samples)), np.zeros((3, *samples.shape))
    for t, (sample, noise) in enumerate(zip(samples, noises, strict=True)):
        if np.isnan(noise):
            covariance = covariance + dt * np.diag(growth_in_gap)
        else:
            covariance = step @ covariance @ step.T + dt * np.diag(growth)
            gain = covariance[:, :1] / (covariance[0, 0] + noise)
            covariance = covariance - gain @ covariance[:1]
            half, last = (sample - last)[:, None, None] * np.eye(3) / 2, sample
            states = step @ (states + half) + half
            states = states - gain @ states[:, :1]
            terms[:, t] = states[:, 0].T
        variances[t] = covariance[0, 0]
    return variances, terms


def drift_noises(samples, dt):
    """The variance with which each sample measures the drift; NaN in gaps, glitches and digital silence."""
    noises, slow, last = np.full(len(samples), np.nan), samples[0], samples[0]
    loudness = typical = heard_s = stuck_s = 0.0
    for t, sample in enumerate(samples):
        if np.isnan(sample).any():
            continue
        stuck_s = stuck_s + dt if (sample == last).all() else 0.0
        if stuck_s >= 0.002:
            continue
        heard_s += dt
        power, most = np.square(sample - slow).sum(), 1e4 * typical if heard_s > 0.1 else np.inf
        loudness = max(min(power, most), loudness * (1 - dt / 0.02))
        typical += (loudness - typical) * dt / min(heard_s, 10)
        if power <= most:
            noises[t] = (0.02 + loudness / (typical + 1e-300)) ** 2 / dt
            slow, last = slow + (sample - slow) * 2 * np.pi * 100 * dt, sample
    return noises


def bin_shares(paths, bins, unit):
    """(N, steps, bins): linear interpolation between bins that are even in y / (unit + |y|)."""
    places = np.interp(paths / (unit + np.abs(paths)), np.linspace(-1, 1, bins + 2)[1:-1], np.arange(bins))
    return np.maximum(1 - np.abs(places[..., None] - np.arange(bins)), 0)


def score_terms(plain, shaped, precisions, bandwidths, degrees):
    """The three terms (3, N, blocks, frequencies), and the slope of the second: the score of a Student t."""
    squares, count = plain**2 * precisions[:, None], degrees + bandwidths[:, None, None]
    total = degrees + squares.sum(axis=2, keepdims=True)
    return np.array([plain, count * plain / total, shaped]), count * (total - 2 * squares) / total**2


def patch_cost(weights, terms, patch_weights, floor):
    sigma = (weights @ terms).reshape(len(weights), len(patch_weights), -1)
    return (np.log((sigma**2).mean(axis=2) + floor) @ patch_weights).sum() / 2


def flow_cost(layers, paths, width, knots, floor, predictors=None):
    """The cost of a layered map, and the predictors that it used."""
    n, points, volume = (
        len(paths),
        paths.reshape(len(paths), -1),
        np.linalg.slogdet(layers[..., : -2 * knots])[1].sum(),
    )
    for layer in layers[:-1]:
        points = layer[:, :n] @ points
        u, c = points[..., None] - layer[:, None, -knots:], 0.98 / knots * np.tanh(layer[:, None, n:-knots])
        volume += np.log(1 + (c * u / np.hypot(u, width)).sum(axis=2)).mean(axis=1).sum()
        points = points + (c * (np.hypot(u, width) - 1)).sum(axis=2)
    sigma = (layers[-1, :, :n] @ (points - points.mean(axis=1, keepdims=True))).reshape(paths.shape)
    powers = (sigma**2).mean(axis=(1, 2), keepdims=True)
    if predictors is None:
        predictors = (
            (sigma[..., 1:] * sigma[..., :-1]).mean(axis=(1, 2), keepdims=True) / powers / (1 + floor)
        )
    squares = (sigma[..., 1:] - predictors * sigma[..., :-1]) ** 2 + floor * (1 + predictors**2) * powers
    return np.log(squares.mean(axis=2)).mean(axis=1).sum() / 2 - volume, predictors
