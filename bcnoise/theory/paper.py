"""Each of the paper's results is one function here. Total variation is half the L1 distance throughout.

`l_p`, `l_r` and `l_pi` are the Lipschitz constants of the dynamics, the reward and the imitator. `tv` and
`wasserstein` are means of the distance between the two policies, under the expert's discounted visitation.
"""

import math


def tv_gap_bound(r_max: float, gamma: float, tv: float) -> float:
    """Theorem 2 bounds the gap by 2 R_max / (1 - γ)² · E[TV]."""
    return 2 * r_max / (1 - gamma) ** 2 * tv


def lipschitz_q_constant(l_r: float, l_p: float, l_pi: float, gamma: float) -> float:
    """Equation 3 gives Q the Lipschitz constant L_r / (1 - γ L_p (1 + L_π)), or infinity where it need have none."""
    slack = 1 - gamma * l_p * (1 + l_pi)
    return l_r / slack if slack > 0 else math.inf


def lipschitz_gap_bound(l_q: float, gamma: float, wasserstein: float) -> float:
    """Theorem 3 bounds the gap by L_Q / (1 - γ) · E[W]."""
    return l_q / (1 - gamma) * wasserstein


def critical_exponent(l_p: float, l_pi: float, gamma: float) -> float:
    """Theorem 5 limits α to 1 if γ M < 1, and else to -ln γ / ln M, with M = L_p (1 + L_π)."""
    growth = l_p * (1 + l_pi)
    return 1.0 if gamma * growth < 1 else -math.log(gamma) / math.log(growth)


def holder_q_constant(l_r: float, l_p: float, l_pi: float, gamma: float, alpha: float, diameter: float) -> float:
    """Theorem 5 gives Q the Hölder constant L_r D^(1 - α) / (1 - γ M^α), with D = diam S + diam A.

    It is infinite from the critical α on.
    """
    slack = 1 - gamma * math.pow(l_p * (1 + l_pi), alpha)
    return l_r * math.pow(diameter, 1 - alpha) / slack if slack > 0 else math.inf


def holder_v_constant(l_q: float, l_pi: float, alpha: float) -> float:
    """Proposition 6 gives V the Hölder constant L_Q (1 + L_π)^α."""
    return l_q * math.pow(1 + l_pi, alpha)


def holder_gap_bound(l_q: float, gamma: float, alpha: float, wasserstein: float) -> float:
    """Theorem 7, in the form of Equation 4, bounds the gap by L_Q / (1 - γ) · E[W]^α."""
    return l_q / (1 - gamma) * math.pow(wasserstein, alpha)


def noisy_gap_bound(l_noise: float, q_max: float, gamma: float, wasserstein: float) -> float:
    """Theorem 8 bounds the discounted gap with noise on both policies by 2 L Q_max / (1 - γ) · E[W]."""
    return 2 * l_noise * q_max / (1 - gamma) * wasserstein


def unimodal_noise_constant(peak_density: float) -> float:
    """By Proposition 9, shifting a unimodal density by h moves it by at most sup f · |h| in TV."""
    return peak_density


def gaussian_noise_constant(sigma: float) -> float:
    """Example 3 gives Gaussian noise the constant 1 / (2σ), with σ the least standard deviation in any direction."""
    return 1 / (2 * sigma)


def uniform_noise_constant(sigma: float, dimensions: int) -> float:
    """Proposition 9 in each dimension, with |h|₁ ≤ √n |h|₂, gives uniform noise the constant √n / (2 √3 σ)."""
    return math.sqrt(dimensions) * unimodal_noise_constant(1 / (2 * math.sqrt(3) * sigma))
