"""Any text as LaTeX that pdflatex sets without a package."""

import unicodedata
from functools import reduce

# Each sign is followed by the name of its command in mathematics.
_SYMBOLS = """
    α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ϑ vartheta ι iota κ kappa λ lambda μ mu
    ν nu ξ xi π pi ϖ varpi ρ rho ϱ varrho σ sigma ς varsigma τ tau υ upsilon φ varphi ϕ phi χ chi ψ psi ω omega
    Γ Gamma Δ Delta ∆ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon Φ Phi Ψ Psi Ω Omega
    ± pm ∓ mp × times ÷ div · cdot ⋅ cdot ∗ ast ∘ circ • bullet ⊗ otimes ⊕ oplus ∧ wedge ∨ vee ∩ cap ∪ cup ¬ neg
    ≤ leq ⩽ leq ≥ geq ⩾ geq ≠ neq ≈ approx ≃ simeq ∼ sim ≡ equiv ∝ propto ≪ ll ≫ gg ∈ in ∉ notin ⊂ subset ⊆ subseteq
    ∞ infty ∂ partial ∇ nabla ∫ int ∑ sum ∏ prod √ surd ∀ forall ∃ exists ∅ emptyset ℓ ell ℏ hbar ħ hbar † dagger
    ‖ Vert ∥ Vert ∣ vert ⊥ perp ⟨ langle ⟩ rangle 〈 langle 〉 rangle ⌊ lfloor ⌋ rfloor ⌈ lceil ⌉ rceil
    → rightarrow ← leftarrow ↔ leftrightarrow ⇒ Rightarrow ⇔ Leftrightarrow ↦ mapsto ↑ uparrow ↓ downarrow
""".split()  # noqa: SIM905
_SIGNS = (
    {sign: f"$\\{name}$" for sign, name in zip(_SYMBOLS[::2], _SYMBOLS[1::2], strict=True)}
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο‐⁄", "ABEZHIKMNOPTXo-/", strict=True))  # TeX has only their Latin forms
    | {sign: "\\" + sign for sign in "&%$#_{}"}
    | {sign: "{" + sign + "}" for sign in "[*`"}  # or they would join the \\, ! or ? before them
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", '"': r"\texttt{\char34}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "−": "$-$", "°": r"$^\circ$", "′": "$'$"}
    | {"–": "{--}", "—": "{---}", "‘": "{`}", "’": "{'}", "“": "{``}", "”": "{''}", "§": r"\S{}", "£": r"\pounds{}"}
    | {"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}", "æ": r"\ae{}", "œ": r"\oe{}"}
)
_ACCENTS = {  # each with its command in text and in mathematics
    "\u0300": ("`", "grave"),
    "\u0301": ("'", "acute"),
    "\u0302": ("^", "hat"),
    "\u0303": ("~", "tilde"),
    "\u0304": ("=", "bar"),
    "\u0305": ("=", "bar"),
    "\u0306": ("u", "breve"),
    "\u0307": (".", "dot"),
    "\u0308": ('"', "ddot"),
    "\u030a": ("r", "mathring"),
    "\u030b": ("H", None),
    "\u030c": ("v", "check"),
    "\u0327": ("c", None),
}
_SCRIPTS = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript", "<fraction>": r"\ \mbox"}  # 1½ is not 11/2


def escaped(text: str) -> str:
    """Return LaTeX that shows the text letter for letter."""
    pieces: list[str] = []
    for sign in unicodedata.normalize("NFC", text):
        if sign in _ACCENTS and pieces:
            pieces[-1] = _accented(pieces[-1], sign)
        elif sign in "-'" and pieces[-1:] == [sign]:  # two in a row would be set as a dash or a quote
            pieces += ["{}", sign]
        else:
            pieces.append(_sign(sign))
    return "".join(pieces)


def _sign(sign: str) -> str:
    if sign in _SIGNS:
        return _SIGNS[sign]
    if sign.isspace() or unicodedata.category(sign) in ("Cc", "Cf", "Cs"):  # controls and codes that show nothing
        return " " if sign.isspace() else ""
    if sign.isascii():
        return sign
    letter, *accents = list(unicodedata.normalize("NFD", sign))
    if accents and all(accent in _ACCENTS for accent in accents):
        return reduce(_accented, accents, _sign(letter))
    kind = unicodedata.decomposition(sign).partition(" ")[0]
    if kind.startswith("<"):  # Unicode gives a plainer form, as of ², ½, µ and ℝ
        plain = escaped(unicodedata.normalize("NFKC", sign))
        return f"{_SCRIPTS[kind]}{{{plain}}}" if kind in _SCRIPTS else plain
    # XeTeX and LuaTeX, which define \Umathchar, take any sign. pdflatex has no font for it, and shows its code.
    return rf"\ifdefined\Umathchar{{}}{sign}\else{{[}}U+{ord(sign):04X}]\fi{{}}"


def _accented(latex: str, accent: str) -> str:
    command, in_mathematics = _ACCENTS[accent]
    if latex.isalpha() or not in_mathematics:
        return f"\\{command}{{{latex}}}"
    return f"$\\{in_mathematics}{{\\mbox{{{latex}}}}}$"  # an accent in text would stand beside a Greek letter
