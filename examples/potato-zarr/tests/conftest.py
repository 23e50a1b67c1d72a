import pytest


@pytest.fixture(scope="session")
def bucket():
    """A bucket on a loopback S3 server, as its URL and storage options."""
    import boto3
    from moto.server import ThreadedMotoServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        login = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
        boto3.client("s3", endpoint_url=endpoint, **login).create_bucket(Bucket="lab")
        yield "s3://lab", {"endpoint_url": endpoint, "key": "test", "secret": "test"}
        server.stop()
