"""The tools that streambss is measured against. They need the `bench` extra."""

import os
import warnings
from types import ModuleType
from unittest.mock import patch

import librosa
import numpy as np
import pyroomacoustics as pra
from nara_wpe import utils as wpe_utils
from nara_wpe.wpe import wpe_v8
from picard import picard
from sklearn.decomposition import FastICA

from streambss.core.numerics.linear import joint_rotation, whitener

SOBI_LAGS = 50
XSFA_COMPONENTS = 6
XSFA_DEGREE = 3
ITERATIONS = 30
AUXIVA_WINDOWS = (2048, 4096, 8192)
WPE_TAPS = {2: 24, 4: 14, 8: 7}  # by the number of microphones


def _import_mdp() -> ModuleType:
    """MDP 3.6, the last release, uses names that NumPy has since dropped."""
    vars(np).update(typeDict=np.sctypeDict, int=int)
    os.environ.update(MDPNUMX="numpy", MDP_DISABLE_SKLEARN="1", MDP_DISABLE_JOBLIB="1")
    eigh = np.linalg.eigh  # MDP inspects it, which takes a plain function
    with warnings.catch_warnings(action="ignore"), patch("numpy.linalg.eigh", lambda a: eigh(a)):
        import mdp
    return mdp


mdp = _import_mdp()


def log_mel(wave: np.ndarray, rate_hz: float) -> np.ndarray:
    """The paper's front end in librosa: (rows, 12). Row i describes 0.015 + i / 100 seconds."""
    energies = librosa.feature.melspectrogram(
        y=wave[1:] - 0.97 * wave[:-1],
        sr=rate_hz,
        n_fft=round(0.025 * rate_hz),
        hop_length=round(0.005 * rate_hz),
        n_mels=12,
        center=False,
    )
    logs = np.log(energies.T + 1e-12)
    return logs[: len(logs) // 2 * 2].reshape(-1, 2, 12).mean(axis=1)


def fit_xsfa(features: np.ndarray, components: int = XSFA_COMPONENTS, degree: int = XSFA_DEGREE):
    """Sprekeler, Zito and Wiskott's extended slow feature analysis, as a function of rows."""
    white = mdp.nodes.WhiteningNode(output_dim=components, dtype="float64")
    expansion = (mdp.nodes.PolynomialExpansionNode, (degree,), {})
    flow = mdp.Flow([white, mdp.nodes.XSFANode(basic_exp=expansion, output_dim=2)])
    flow.train(features.astype(float))
    return flow.execute


def fit_fastica(features: np.ndarray):
    return FastICA(2, random_state=0).fit(features).transform


def fastica_sources(samples: np.ndarray, count: int) -> np.ndarray:
    return FastICA(count, max_iter=500, random_state=0).fit_transform(samples)


def picard_sources(samples: np.ndarray, count: int, ortho: bool) -> np.ndarray:
    """Ablin, Cardoso and Gramfort's Picard, extended to sub-Gaussian sources."""
    return picard(samples.T, n_components=count, ortho=ortho, extended=True, random_state=0)[2].T


def sobi_sources(samples: np.ndarray, count: int) -> np.ndarray:
    """Belouchrani's second-order blind identification: joint diagonalisation of lagged covariances."""
    white = (samples - samples.mean(axis=0)) @ whitener(np.cov(samples.T))[-count:].T
    lagged = np.array([white[lag:].T @ white[:-lag] for lag in range(1, SOBI_LAGS + 1)])
    return white @ joint_rotation(lagged + lagged.mT, sweeps=8).T


def fastica_sounds(samples: np.ndarray) -> np.ndarray:
    return FastICA(random_state=0).fit_transform(samples)


def auxiva(samples: np.ndarray, talkers: int, window: int) -> np.ndarray:
    """Ono's independent vector analysis in pyroomacoustics, overdetermined if microphones are spare."""
    stft, taper, hop = pra.transform.stft, pra.hann(window), window // 4
    spectra = stft.analysis(np.pad(samples, [(0, 2 * window), (0, 0)]), window, hop, win=taper)
    spectra = pra.bss.auxiva(spectra, n_src=talkers, n_iter=ITERATIONS, model="gauss")
    sounds = stft.synthesis(spectra, window, hop, win=stft.compute_synthesis_window(taper, hop))
    return sounds[window - hop :][: len(samples)]


def dereverberated(samples: np.ndarray) -> np.ndarray:
    """Weighted prediction error in nara_wpe, with windows of 64 ms."""
    spectra = wpe_utils.stft(samples.T, 1024, 256).transpose(2, 0, 1)
    spectra = wpe_v8(spectra, taps=WPE_TAPS[samples.shape[1]], delay=2, iterations=3)
    return wpe_utils.istft(spectra.transpose(1, 2, 0), 1024, 256).T[: len(samples)]
