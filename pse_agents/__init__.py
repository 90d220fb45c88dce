"""Policy similarity embeddings (Agarwal et al., ICLR 2021): components for any PyTorch loop, and SB3 agents."""

import lazy_loader

# `__init__.pyi` lists the exports. Each is imported on first use, so PyTorch and SB3 load only when they are needed.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
