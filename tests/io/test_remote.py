"""URLs, against an S3 server on this machine that counts requests and can be made to fail."""

import os
import shutil
import threading
import time
import traceback
from itertools import count

import boto3
import numpy as np
import pytest
import s3fs
from helpers import assert_same, save, waves
from moto.server import create_backend_app
from torch.utils.data import DataLoader
from werkzeug.serving import WSGIRequestHandler, make_server

import pairdata
from pairdata import DataError, ImgFolder, PairList, PairLoader, Sintel, read_flow
from pairdata.cli import main
from pairdata.errors import OutageError
from pairdata.extend import open_file
from pairdata.io.storage import remote
from pairdata.io.storage.paths import without_credentials
from pairdata.io.storage.recent import RECENT_FILES

pytestmark = pytest.mark.filterwarnings("ignore:.*DataLoader will create")

PAIRS, BUCKETS = 3, count()


class Server:
    """`faults` holds an answer for each of the next requests: a status, or 'stall'."""

    def __init__(self):
        self.requests, self.faults, self._s3 = [], iter(()), create_backend_app("s3")

    def __call__(self, environ, start_response):
        self.requests.append("LIST" if "list-type" in environ["QUERY_STRING"] else environ["REQUEST_METHOD"])
        if (fault := next(self.faults, None)) is None:
            if environ.get("HTTP_AUTHORIZATION", "").startswith("Basic"):  # A web server's login, which S3 has not.
                del environ["HTTP_AUTHORIZATION"]
            return self._s3(environ, start_response)
        time.sleep(0.6 * (fault == "stall"))
        start_response(f"{500 if fault == 'stall' else fault} Fault", [("Content-Length", "0")])
        return []

    def taken(self):
        """The requests since the last call. What was fetched before is fetched again."""
        requests, self.requests = self.requests, []
        RECENT_FILES.clear()
        return requests

    def fail(self, fault):
        self.taken()
        self.faults = iter(lambda: fault, None)


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    app = Server()
    listening = make_server("127.0.0.1", 0, app, threaded=True, request_handler=Quiet)
    threading.Thread(target=listening.serve_forever, args=(0.02,), daemon=True).start()
    app.host = f"127.0.0.1:{listening.port}"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.upper().startswith(("AWS_", "FSSPEC_", "HTTP_PROXY"))]:
            patch.delenv(name)
        settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "EC2_METADATA_DISABLED": "true"}
        settings |= {"ENDPOINT_URL": f"http://{app.host}", "DEFAULT_REGION": "us-east-1", "MAX_ATTEMPTS": "1"}
        for name, value in (settings | {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}).items():
            patch.setenv(f"AWS_{name}", value)
        patch.setattr(remote, "_PAUSES", (0, 0))
        app.client = boto3.Session().client("s3", endpoint_url=f"http://{app.host}")
        s3fs.S3FileSystem.clear_instance_cache()
        yield app
    s3fs.S3FileSystem.clear_instance_cache()
    listening.shutdown()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("sintel")
    (root / "training/flow/a").mkdir(parents=True)
    for k in range(1, PAIRS + 2):
        save(root / f"training/clean/a/frame_000{k}.png", waves((60, 50), seed=k))
        if k <= PAIRS:
            pairdata.write_flow(root / f"training/flow/a/frame_000{k}.flo", np.full((50, 60, 2), (k, 0)))
    image = "training/clean/a/frame_0001.png"  # As a flow, it makes the first pair a bad one.
    rows = [f"{image},{image},{flow}\n" for flow in (image, "training/flow/a/frame_0001.flo")]
    save(root / "pairs.csv", "".join(["img1,img2,flow\n", *rows]))
    shutil.move(shutil.make_archive(f"{root}-packed", "zip", root), root / "all.zip")
    return root


@pytest.fixture
def bucket(server, folder):
    name, server.faults = f"bucket-{next(BUCKETS)}", iter(())
    server.client.create_bucket(Bucket=name)
    for path in folder.rglob("*.*"):
        key = f"data/{path.relative_to(folder).as_posix()}"
        server.client.put_object(Bucket=name, Key=key, Body=path.read_bytes(), ACL="public-read")
    server.taken()
    yield name
    s3fs.S3FileSystem.clear_instance_cache()


def loader_of(root, **options):
    return PairLoader(Sintel(root), 32, seed=0, what="aflow mask name", **options)


@pytest.mark.parametrize("inside", ["", "/all.zip"])
def test_one_listing_then_one_request_per_file_and_none_once_cached(server, bucket, folder, tmp_path, inside):
    loader, local = loader_of(f"s3://{bucket}/data{inside}", cache=tmp_path), loader_of(folder)
    assert len(server.taken()) <= (4 if inside else 3)
    for each in (PairLoader(loader.dataset, 32, seed=0, what="aflow mask name"), loader):
        assert_same(each[0], local[0])
        is_confirmed = each is loader and not inside  # A zip file's members have checksums of their own.
        assert sorted(server.taken()) == ["GET"] * 3 + ["HEAD"] * 3 * is_confirmed
    assert_same(loader[1, 0], local[1, 0])
    assert server.taken() == []


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_list_nothing(server, bucket, folder, start):
    both = PairLoader(Sintel(f"s3://{bucket}/data") + Sintel(f"s3://{bucket}/data/all.zip"), 32, seed=0)
    expected = list(PairLoader(Sintel(folder) + Sintel(folder), 32, seed=0))
    server.taken()
    assert_same(list(DataLoader(both, None, num_workers=1, multiprocessing_context=start)), expected)
    assert server.taken() == ["GET"] * 2 * (2 * PAIRS + 1)


def test_a_new_dataset_sees_changes_and_its_cache_follows(server, bucket, folder, tmp_path):
    root, key = f"s3://{bucket}/data", "data/training/flow/a/frame_0001.flo"
    assert PairLoader(Sintel(root), what="flow", cache=tmp_path)[0]["flow"][0, 5, 5] == 1
    server.client.put_object(Bucket=bucket, Key=key, Body=(folder / "training/flow/a/frame_0003.flo").read_bytes())
    loader = PairLoader(Sintel(root), what="flow", cache=tmp_path)
    assert loader[0]["flow"][0, 5, 5] == 3
    server.client.delete_object(Bucket=bucket, Key=key.replace("1.flo", "2.flo"))
    with pytest.raises(FileNotFoundError, match=r"frame_0002\.flo: no such file"):
        loader[1]
    with pytest.raises(FileNotFoundError, match="absent: no such folder"):
        Sintel(f"s3://{bucket}/absent")


@pytest.mark.parametrize("fault", [503, "stall"])
def test_a_passing_fault_is_retried_and_a_lasting_one_reported(server, bucket, folder, monkeypatch, fault):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2" if fault == 503 else "1")
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 2)
    loader = loader_of(f"s3://{bucket}/data")
    monkeypatch.setattr(s3fs.S3FileSystem, "read_timeout", 0.3)
    s3fs.S3FileSystem.clear_instance_cache()
    server.faults = iter([fault])
    assert_same(loader[0], loader_of(folder)[0])
    server.fail(fault)
    with pytest.raises(OutageError, match=r"frame_000\d\.png: .*(Unavailable|[tT]imeout)"):
        loader[0]
    assert len(server.taken()) >= 2


@pytest.mark.parametrize("inside", ["", "/all.zip"])
def test_an_outage_is_no_bad_file(server, bucket, tmp_path, capsys, inside):
    root = f"s3://{bucket}/data{inside}"
    images = ImgFolder(f"{root}/training/clean/a")
    images.has_bad_files = True
    loaders = [loader_of(root, on_error="resample", cache=cache) for cache in (None, tmp_path)]
    loaders.append(PairLoader(pairdata.auto_pairs(images), 32))
    for fault, words in ((500, "Internal Server Error"), (403, "Forbidden")):
        server.fail(fault)
        for loader in loaders:
            with pytest.raises(OutageError, match=words):
                loader[0]
            assert not loader.skipped_pairs.causes
        for use in (
            lambda: pairdata.check(loaders[0], workers=0),
            lambda: Sintel(root),
            lambda: read_flow(f"s3://{bucket}/other.flo"),
        ):
            with pytest.raises(OutageError):
                use()
    # The listing succeeds, and then the server fails.
    server.faults = (500 if server.requests.count("GET") > 3 * bool(inside) else None for _ in count())
    server.taken()
    assert main(["cache", f"Sintel('{root}')", str(tmp_path), "-j", "0"]) == 2
    assert "unreachable" in capsys.readouterr().err


def test_http_is_retried_and_its_failures_are_not_missing_files(server, bucket):
    url = f"http://{server.host}/{bucket}/data/training/flow/a/frame_0002.flo"
    server.faults = iter([503] * 3)
    assert read_flow(url)[0, 0].tolist() == [2, 0]
    with pytest.raises(FileNotFoundError):
        read_flow(f"{url}x")
    server.fail(503)
    with pytest.raises(OutageError, match="503"):
        read_flow(url)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cr+et@bucket/a.png: bad", "s3://bucket/a.png: bad"),
        ("https://me:p@ss@host/a.png?x=1/2&sig=abc%3D: bad", "https://host/a.png: bad"),
        ("F('https://host/a.zip?sig=abc/k=1/b.png', 'gs://token@b')", "F('https://host/a.zip/k=1/b.png', 'gs://b')"),
        ("http://host:80/a@2x.png or why?x=1", "http://host:80/a@2x.png or why?x=1"),
    ],
)
def test_credentials_are_cut_out_and_nothing_else(text, shown):
    assert without_credentials(text) == shown


def test_credentials_show_nowhere(server, bucket, folder, tmp_path, caplog, capsys):
    secret = "hunter2"
    top = f"http://me:{secret}@{server.host}/{bucket}/data"
    root = f"{top}/all.zip?token={secret}"
    loader = loader_of(root)
    assert_same(loader[0], loader_of(folder)[0])
    texts = [repr(loader), str(loader), repr(loader.plan(0)), repr(loader.plan(0).pair)]
    assert main(["viz", f"Sintel('{root}')", "-n", "1", "--out", str(tmp_path / "page.html")]) == 0
    assert main(["viz", f"Sintel('{root}', nonsense=1)"]) == 2
    listed = PairList(f"{root}/pairs.csv")
    forgiving = PairLoader(listed, 32, on_error="resample", what="name scene")
    texts += [str(forgiving[0]), repr(forgiving.plan(1)), pairdata.check(listed, workers=0).to_json()]
    for fault, use in (
        (None, lambda: PairLoader(listed, 32)[0]),
        (None, lambda: read_flow(f"{root}/absent.flo")),
        (None, lambda: Sintel(f"{top}/absent.zip?token={secret}")),
        (None, lambda: pairdata.from_spec(f"Sintel('{root}', 'x' + 1)")),
        (None, lambda: Sintel(f"s3://key:{secret}@{bucket}/data")),
        (500, lambda: loader[1]),
    ):
        server.fail(fault)
        with pytest.raises((DataError, OutageError, ValueError)) as caught:
            use()
        texts.append("".join(traceback.format_exception(caught.value)))
    texts += [(tmp_path / "page.html").read_text(), caplog.text, *capsys.readouterr()]
    assert "replaced" in caplog.text
    assert [text[:300] for text in texts if secret in text] == []


def test_a_file_that_is_replaced_during_a_run_is_cached_under_its_own_version(server, bucket, folder, tmp_path):
    def put(number):
        body = (folder / f"training/flow/a/frame_000{number}.flo").read_bytes()
        server.client.put_object(Bucket=bucket, Key="data/training/flow/a/frame_0001.flo", Body=body)

    def started():
        return PairLoader(Sintel(f"s3://{bucket}/data"), what="flow", cache=tmp_path)

    running = started()
    put(3)
    assert [running[0]["flow"][0, 5, 5] for _ in range(2)] == [3, 3]
    server.taken()
    assert running[0]["flow"][0, 5, 5] == 3
    assert server.taken() == []
    put(1)
    assert started()[0]["flow"][0, 5, 5] == 1


def test_a_double_colon_is_part_of_a_name(server, bucket, folder):
    image = folder / "training/clean/a/frame_0001.png"
    server.client.put_object(Bucket=bucket, Key="day::1/cam::1.png", Body=image.read_bytes(), ACL="public-read")
    np.testing.assert_array_equal(ImgFolder(f"s3://{bucket}/day::1").get_image(0), waves((60, 50), seed=1))
    with open_file(f"http://{server.host}/{bucket}/day::1/cam::1.png") as file:
        assert file.read() == image.read_bytes()
