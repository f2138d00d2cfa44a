"""Property tests draw the same examples on every run, and never fail for being slow."""

from hypothesis import HealthCheck, settings

settings.register_profile(
    "lgkit",
    derandomize=True,
    database=None,
    deadline=None,
    print_blob=True,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("lgkit")
