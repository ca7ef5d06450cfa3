"""Times the ways of doing a call on this GPU, and keeps a clear winner. See docs/tuning.md."""
