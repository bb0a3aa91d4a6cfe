"""Made-up rows, from a graphical model that is fitted to noisy marginals."""

from dpreport.mechanisms.synthetic.generator import Generator
from dpreport.mechanisms.synthetic.strategies import STRATEGIES, Strategy
from dpreport.mechanisms.synthetic.synthesiser import Synthesiser

__all__ = ["STRATEGIES", "Generator", "Strategy", "Synthesiser"]
