"""The tuner: `python -m fa4_mlir.tune`. See docs/tuning.md."""
