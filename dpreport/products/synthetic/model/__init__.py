"""Made-up rows, from a graphical model that is fitted to noisy marginals."""
