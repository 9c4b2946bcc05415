from support.buckets import moto_fixture, s3_fixture  # noqa: F401
