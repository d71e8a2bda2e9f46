"""A stock gRPC client of the Provisioner service, made from proto/provision.proto alone."""

import functools
import json

import grpc
import pytest

from support import schema
from support.gateway import BINARY, SANITIZERS
from support.waiting import PATIENCE

api = schema.load("provision")
SERVICE = api.DESCRIPTOR.services_by_name["Provisioner"]
_CLIENT_STREAMS, _SERVER_STREAMS = {"UpdateJob", "StoreLog"}, {"GetLog", "GetStateUpdate"}


class Provisioner:
    """Has each method by its name. It takes the request's fields, or for a client stream an iterable of them."""

    def __init__(self, address, metadata=(), roots=None, options=()):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), *options]
        self.metadata = metadata
        self.channel = (grpc.secure_channel(address, grpc.ssl_channel_credentials(roots.encode()), options) if roots
                        else grpc.insecure_channel(address, options))

    def close(self):
        self.channel.close()

    def start(self, name, stream=(), timeout=PATIENCE, **fields):
        """A future, which for a server stream is also the iterator."""
        method = SERVICE.methods_by_name[name]
        request, reply = getattr(api, method.input_type.name), getattr(api, method.output_type.name)
        described = (f"/{SERVICE.full_name}/{name}", request.SerializeToString, reply.FromString)
        options = {"timeout": timeout, "metadata": self.metadata}
        if name in _CLIENT_STREAMS:
            return self.channel.stream_unary(*described).future((request(**each) for each in stream), **options)
        if name in _SERVER_STREAMS:
            return self.channel.unary_stream(*described)(request(**fields), **options)
        return self.channel.unary_unary(*described).future(request(**fields), **options)

    def call(self, name, *stream, **fields):
        started = self.start(name, *stream, **fields)
        return list(started) if name in _SERVER_STREAMS else started.result()

    def __getattr__(self, name):
        return functools.partial(self.call, name)

    def refusal(self, name, *stream, **fields):
        """The name of the status with which the call fails, and its text."""
        with pytest.raises(grpc.RpcError) as caught:
            self.call(name, *stream, **fields)
        return caught.value.code().name, caught.value.details()

    def log(self, job_id):
        """The texts that the workers have logged so far."""
        return [line.text for line in self.GetLog(job_id=job_id, no_wait=True) if line.source != "peerstream"]


def held(acquired):
    """The fields by which a worker names the job that it holds."""
    return {"job_id": acquired.job.id, "lock": acquired.lock}


def jobs_of(gateway):
    """{job ID: state}"""
    return {job["ID"]: job["State"] for job in gateway.get("/v1/jobs")}


def write_tasks(folder, *tasks):
    """Returns the flags for a gateway that has these tasks."""
    (folder / "tasks.json").write_text(json.dumps({"task": list(tasks)}))
    return "--config", folder / "tasks.json"


@pytest.fixture
def client(cleanup):
    """client(gateway, **options) makes a Provisioner."""
    def connect(gateway, **options):
        provisioner = Provisioner(gateway.control_address, **options)
        cleanup.callback(provisioner.close)
        return provisioner

    return connect


@pytest.fixture
def background(spawn, tmp_path):
    """background(gateways, *arguments) starts a command that is pointed at those gateways."""
    def start(gateways, *arguments):
        addresses = ",".join(each.control_address for each in gateways)
        return spawn(BINARY, *arguments, env=SANITIZERS | {"PEERSTREAM_CONTROL_ADDR": addresses, "TMPDIR": tmp_path})

    return start
