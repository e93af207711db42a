"""What figures and tables call the built-in statements, their measured sides, and the rates."""

from fpsolve.measures.table import Math

NORM = Math("|log ‖h_t‖_q(t)|", r"$|\log\,\Vert h_t\Vert_{q(t)}|$")
TITLES = {
    "energy_decay": (
        "Decay of the free energy",
        Math("free energy above its least", r"$\mathcal{F}(m_t) - \mathcal{F}(m_\infty)$"),
    ),
    "l2_decay": ("Decay in L²", Math("‖h_t − 1‖₂²", r"$\Vert h_t - 1\Vert_2^2$")),
    "hypercontractivity": ("Hypercontractivity", NORM),
    "reverse_hypercontractivity": ("Reverse hypercontractivity", NORM),
    "lp_decay": ("Rate of decay of the norms", Math("rate of log ‖h_t‖_p", r"rate of $\log\,\Vert h_t\Vert_p$")),
    "concentration": ("Concentration", Math("m_t[f − E f ≥ r]", r"$m_t[f - \mathrm{E}f \geq r]$")),
    "dissipation": ("Dissipation of the free energy", Math("−d𝓕/dt", r"$-\mathrm{d}\mathcal{F}/\mathrm{d}t$")),
    "entropy_sandwich": ("Entropy sandwich", Math("relative entropy", "relative entropy")),
    "lp_growth": ("Derivative of the norms", Math("|d/dt log ‖h_t‖_p|", r"$|\partial_t \log\,\Vert h_t\Vert_p|$")),
    "lp_envelope": ("Envelope of the norms", Math("|log ‖h_t‖_p|", r"$|\log\,\Vert h_t\Vert_p|$")),
    "poincare": ("Poincaré inequality", Math("E|∇f|²/Var f", r"$\mathrm{E}|\nabla f|^2 / \mathrm{Var}\,f$")),
    "talagrand_t2": ("Talagrand inequality", Math("W₂²", r"$W_2^2(m_t, m_\infty)$")),
    "entropy_growth": ("Derivative of the entropy", Math("|dH/dt|", r"$|\partial_t H(m_t|m_\infty)|$")),
    "particle_energy_decay": (
        "Decay of the free energy of N particles",
        Math("free energy", "free energy above its least"),
    ),
    "wasserstein_bound": ("Wasserstein bound", Math("ρW₂²", r"$\rho W_2^2(m^N_t, m_t^{\otimes N})$")),
    "wasserstein_rate": ("Wasserstein rate in N", Math("slope", "size of the slope")),
    "entropy_bound": ("Entropy bound", Math("H", r"$H(m^N_t | m_t^{\otimes N})$")),
    "entropy_rate": ("Entropy rate in N", Math("slope", "size of the slope")),
    "uniform_wasserstein": ("Uniform propagation of chaos", Math("size", "size")),
    "uniform_entropy": ("Uniform entropic chaos", Math("sup H/N", r"$\sup_t H/N$")),
    "conjecture": ("Conjecture", Math("size", "size of each side")),
}
AXES = {"t": Math("t"), "p": Math("p"), "N": Math("N"), "rho": Math("ρ", r"$\rho$"), "tau_p": Math("τ_p", r"$\tau_p$")}
RATES = {
    "theorem, 4 rho D": "the theorem's rate 4ρD",
    "least rho along the flow, 4 rho D": "4ρD with the least measured ρ along the flow",
    "rho at equilibrium, 4 rho D": "4ρD with the measured ρ of m∞",
    "twice the gap": "twice the spectral gap",
    "observed": "the observed rate of log ‖h‖_p",
}
