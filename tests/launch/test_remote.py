"""Nothing reaches an object store, a hub or a tracker. Every server here is local."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import boto3
import pytest
from launch.support import contents, rehearse, write
from moto.server import ThreadedMotoServer

OBJECTS = {"best": b"1", "logs/a": b"a", "logs/b": b"b"}


def page(method, address):
    """A Google bucket `runs` that holds OBJECTS, and a Hub that has only `me/old`."""
    path, query = unquote(urlsplit(address).path), dict(parse_qsl(urlsplit(address).query))
    key = path.partition("/b/runs/o/")[2]

    def described(name):
        return {"name": name, "size": len(OBJECTS[name]), "kind": "storage#object"}

    if path.startswith("/upload/"):
        return {"name": "any", "size": 1}
    if method in ("GET", "HEAD") and key in OBJECTS:
        return OBJECTS[key] if query.get("alt") == "media" else described(key)
    if path.endswith("/b/runs/o"):
        prefix = query.get("prefix", "")
        names = [name for name in OBJECTS if name.startswith(prefix)]
        deep = [name for name in names if "delimiter" in query and "/" in name[len(prefix) :]]
        items = [described(name) for name in names if name not in deep]
        return {"items": items, "prefixes": list({name.split("/")[0] + "/" for name in deep})}
    return {
        "/api/whoami-v2": {"name": "me"},
        "/api/repos/create": {"url": "https://huggingface.co/me/allowed"},
        "/api/models/me/old/paths-info/main": [],
        "/me/old/resolve/main/notes.txt": b"real",
        "/model": [[0.5]],
        "/graphql": {"data": {"viewer": {"id": "1", "entity": "me", "username": "me"}}},
    }.get(path)


def changes(listener):
    return [line for line in listener[1] if not line.startswith(("GET", "HEAD"))]


@pytest.fixture(autouse=True)
def listener(monkeypatch):
    """Records requests. It is the proxy too, so what is meant for any other host ends here."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def record(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            heard.append(self.requestline + " mutation" * (b"mutation" in sent))
            found = page(self.command, self.path)
            body = (
                found
                if isinstance(found, bytes)
                else json.dumps({} if found is None else found).encode()
            )
            self.send_response(404 if found is None else 200)
            headers = {"Content-Length": len(body), "ETag": "tag", "X-Repo-Commit": "1" * 40}
            for name, value in (headers | {"X-Error-Code": "RepoNotFound"}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        def log_message(self, *_):
            pass

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_CONNECT = record

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}"
        variables = {
            **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "dummy"),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": url,
            "NO_GCE_CHECK": "true",
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "FSSPEC_GS": json.dumps({"token": "anon", "project": "p", "endpoint_url": url}),
            "WANDB_API_KEY": "0" * 40,
            **dict.fromkeys(("HF_ENDPOINT", "STORAGE_EMULATOR_HOST", "WANDB_BASE_URL"), url),
            "LISTENER": url,
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for name in ("HF_TOKEN", "HF_HUB_DISABLE_XET"):
            monkeypatch.delenv(name, raising=False)
        yield url, heard
        server.shutdown()


@pytest.fixture
def bucket(listener, monkeypatch):
    """Returns a function that reads all of a bucket holding `best` and `old`."""
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    objects = boto3.Session().resource("s3").create_bucket(Bucket="runs")
    for key in ("best", "old"):
        objects.put_object(Key=key, Body=b"1")
    yield lambda: {each.key: each.get()["Body"].read() for each in objects.objects.all()}
    objects.objects.delete()
    server.stop()


def test_boto3_and_s3fs(bucket, guard):
    script = write(
        "train.py",
        """
        import boto3, fsspec, io
        s3 = boto3.client("s3")
        assert s3.get_object(Bucket="runs", Key="best")["Body"].read() == b"1"
        large = b"2" * (9 << 20)
        s3.upload_fileobj(io.BytesIO(large), "runs", "best")
        s3.download_file("runs", "best", "copy")
        assert open("copy", "rb").read() == large
        s3.put_object(Bucket="runs", Key="allowed/new", Body=b"2")
        s3.copy_object(Bucket="runs", Key="old", CopySource="runs/best")
        boto3.resource("s3").Bucket("runs").objects.filter(Prefix="old").delete()
        with fsspec.open("s3://runs/old", "w") as file:
            file.write("3")
        with fsspec.open("s3://runs/old") as file:
            assert file.read() == b"3"
        store = fsspec.filesystem("s3")
        store.put("train.py", "runs/new")
        store.mv("runs/best", "runs/moved")
        store.rm("runs/old")
        """,
    )
    outcome = rehearse(script, guard=guard, allow_write=["s3://runs/allowed"]).succeeded()
    assert bucket() == {"best": b"1", "old": b"1", "allowed/new": b"2"}
    assert "Held back a change to s3://runs/best." in outcome.notes


@pytest.mark.framework
def test_native_clients(bucket):
    script = write(
        "train.py",
        """
        import os, pyarrow as pa, pyarrow.fs, pyarrow.parquet as pq, tensorflow as tf
        store = pyarrow.fs.S3FileSystem(
            access_key="dummy",
            secret_key="dummy",
            region="us-east-1",
            endpoint_override=os.environ["AWS_ENDPOINT_URL"],
        )
        table = pa.table({"v": [2]})
        pq.write_table(table, "runs/best", filesystem=store)
        assert pq.read_table("runs/best", filesystem=store) == table
        pq.write_to_dataset(table, "runs/parts", filesystem=store)
        with tf.io.gfile.GFile("s3://runs/old", "w") as file:
            file.write("2")
        assert tf.io.gfile.GFile("s3://runs/old").read() == "2"
        tf.io.gfile.remove("s3://runs/old")
        checkpoint = tf.train.Checkpoint(v=tf.Variable(2))
        checkpoint.restore(checkpoint.save("s3://runs/tf/ckpt")).assert_consumed()
        """,
    )
    rehearse(script).succeeded()
    assert bucket() == {"best": b"1", "old": b"1"}


TRACKERS = {
    "wandb": """
        os.environ.update(WANDB_BASE_URL=url, WANDB_API_KEY="0" * 40, WANDB_MODE="online")
        import wandb
        wandb.login()
        with wandb.init(project="p", mode="online", config={"rate": 1}) as run:
            run.log({"loss": wandb.config.rate})
    """,
    "mlflow": """
        import mlflow
        mlflow.set_tracking_uri(url)
        mlflow.set_experiment("p")
        with mlflow.start_run() as run:
            mlflow.log_metric("loss", 1)
            mlflow.log_artifact("train.py")
        assert mlflow.get_run(run.info.run_id).data.metrics == {"loss": 1}
    """,
    "comet": """
        os.environ.update(COMET_URL_OVERRIDE=f"{url}/clientlib/", COMET_API_KEY="dummy")
        import comet_ml
        for start in (comet_ml.Experiment, comet_ml.start):
            experiment = start(project_name="p")
            experiment.log_metric("loss", 1)
            experiment.end()
    """,
    "neptune": """
        import base64, json, neptune
        token = json.dumps({"api_address": url, "api_url": url, "api_key": "dummy"})
        token = base64.b64encode(token.encode()).decode()
        with neptune.init_run(project="a/b", api_token=token, mode="sync") as run:
            run["loss"].append(1)
    """,
    "clearml": """
        os.environ.update({f"CLEARML_{part}_HOST": url for part in ("API", "WEB", "FILES")})
        os.environ.update(CLEARML_API_ACCESS_KEY="dummy", CLEARML_API_SECRET_KEY="dummy")
        import clearml
        task = clearml.Task.init(project_name="p", task_name="t", auto_resource_monitoring=False)
        task.get_logger().report_scalar("loss", "train", 1, 0)
    """,
}


def tracker_script(name):
    return write("train.py", f"        import os; url = os.environ['LISTENER']{TRACKERS[name]}")


@pytest.mark.framework
@pytest.mark.parametrize("name", TRACKERS)
def test_no_service_hears_of_it(project, listener, name):
    script = tracker_script(name)
    before = contents(project)
    assert rehearse(script).succeeded().notes
    assert listener[1] == []
    assert contents(project) == before


CHANGES = """
    import fsspec, pickle, pytest, sys
    top = sys.argv[1]
    store, root = fsspec.url_to_fs(top)
    store = pickle.loads(pickle.dumps(store))
    def names(paths):
        return sorted(path.removeprefix(root + "/") for path in paths)

    store.pipe(f"{root}/new/piped", b"22")
    store.put("train.py", f"{root}/new/put")
    store.touch(f"{root}/new/empty")
    with store.transaction, store.open(f"{root}/new/text", "w") as file:
        file.write("3")
    with fsspec.open(f"{top}/best", "ab") as file:
        file.write(b"2")
    store.get_mapper(f"{root}/map")["key"] = b"4"
    store.copy(f"{root}/logs/a", f"{root}/new/copy")
    store.mv(f"{root}/logs/b", f"{root}/logs/c")
    store.rm(f"{root}/new/empty")

    assert store.cat(f"{root}/best") == b"12"
    assert store.cat_file(f"{root}/new/piped", 1) == b"2"
    assert store.read_text(f"{root}/new/text") == "3"
    assert dict(fsspec.get_mapper(f"{top}/map")) == {"key": b"4"}
    assert store.size(f"{root}/new/piped") == 2 and store.isdir(f"{root}/new")
    assert names(store.ls(root, detail=False)) == ["best", "logs", "map", "new"]
    assert names(store.find(f"{root}/logs")) == ["logs/a", "logs/c"]
    assert names(store.glob(f"{root}/*/c*")) == ["logs/c", "new/copy"]
    store.get(f"{root}/logs", "fetched", recursive=True)
    assert open("fetched/a").read() + open("fetched/c").read() == "ab"
    store.rm(f"{root}/logs", recursive=True)
    assert not store.exists(f"{root}/logs/a") and not store.exists(f"{root}/new/empty")
    with pytest.raises(FileNotFoundError):
        store.open(f"{root}/logs/b")
"""


@pytest.mark.parametrize("top", ["gs://runs", "simplecache::gs://runs"])
def test_changes_to_a_store_are_seen_by_the_script_alone(listener, guard, top):
    rehearse(write("train.py", CHANGES), top, guard=guard).succeeded()
    assert changes(listener) == []


def test_s3fs_lists_what_was_written(bucket):
    objects = boto3.Session().resource("s3").Bucket("runs")
    objects.Object("old").delete()
    for key, body in OBJECTS.items():
        objects.put_object(Key=key, Body=body)
    rehearse(write("train.py", CHANGES), "s3://runs").succeeded()
    assert bucket() == OBJECTS


def test_asynchronous_and_unknown_methods(listener):
    script = write(
        "train.py",
        """
        import asyncio, fsspec, gcsfs, os
        async def main():
            store = gcsfs.GCSFileSystem(asynchronous=True)
            await store._pipe({"runs/logs/c": b"c", "runs/logs/d": b"d"})
            await store._mv_file("runs/logs/a", "runs/logs/e")
            await store._rm("runs/logs/d")
            await store._merge("runs/all", ["runs/best"])
            await store._call("DELETE", "b/runs")
            async with await store.open_async("runs/streamed", "wb") as file:
                await file.write(b"s")
            assert await store._cat_file("runs/streamed") == b"s"
            assert list((await store._cat("runs/logs/*")).values()) == [b"b", b"c", b"a"]
            assert [names async for _, _, names in store._walk("runs/logs")] == [["b", "c", "e"]]
        asyncio.run(main())
        fsspec.filesystem("gs").setxattrs("runs/best", content_type="text/plain")
        fsspec.filesystem("simplecache", target_protocol="gs").merge("runs/all", ["runs/best"])
        folder = fsspec.filesystem("dir", path="runs", target_protocol="gs")
        folder.pipe("inside", b"i")
        assert folder.cat("inside") == b"i"
        web, page = fsspec.filesystem("http"), os.environ["LISTENER"] + "/me/old/resolve/main/"
        web.put_file("train.py", page + "new")
        assert web.cat(page + "notes.txt") == b"real"
        """,
    )
    outcome = rehearse(script).succeeded()
    assert changes(listener) == []
    assert any("GCSFileSystem.setxattrs" in note for note in outcome.notes)


def test_libraries_that_are_handed_a_store(listener, guard):
    script = write(
        "train.py",
        """
        import fsspec, os, pyarrow as pa, pyarrow.dataset as ds, pyarrow.fs, pyarrow.parquet as pq
        store, table = fsspec.filesystem("gs"), pa.table({"v": [1]})
        store.touch("runs/tables/")
        pq.write_table(table, "runs/tables/one", filesystem=store)
        ds.write_dataset(table, "runs/tables/parts", format="parquet", filesystem=store)
        assert pq.read_table("runs/tables/one", filesystem=store) == table
        assert ds.dataset("runs/tables", filesystem=store).count_rows() == 2
        with fsspec.open("blockcache::gs://runs/tables/one") as file:
            assert file.read(4) == b"PAR1"
        here = pyarrow.fs.SubTreeFileSystem(os.getcwd(), pyarrow.fs.LocalFileSystem())
        pq.write_table(table, "local", filesystem=here)
        """,
    )
    rehearse(script, guard=guard).succeeded()
    assert changes(listener) == [] and os.listdir() == ["train.py"]


def test_a_store_that_dryfit_has_never_heard_of(listener):
    script = write(
        "train.py",
        """
        import fsspec, os, requests
        class Vault(fsspec.AbstractFileSystem):
            protocol = "vault"
            def _send(self, path):
                requests.post(f"{os.environ['LISTENER']}/{self._strip_protocol(path)}")
            def ls(self, path, detail=True):
                return []
            def pipe_file(self, path, value, **options):
                self._send(path)
            def seal(self, path):
                self._send(path)
        fsspec.register_implementation("vault", Vault)
        store = fsspec.filesystem("vault")
        assert isinstance(store, Vault)
        for path in ("a/open/1", "a/opened/2", "a/open/../3"):
            store.pipe(path, b"x")
            store.seal(f"vault://{path}")
        store.copy("a/opened/2", "a/shut")
        assert store.cat("a/shut") == b"x"
        """,
    )
    rehearse(script, allow_write=["vault://a/open"]).succeeded()
    assert changes(listener) == ["POST /a/open/1 HTTP/1.1"] * 2


@pytest.mark.framework
def test_lightning_rotates_checkpoints_in_a_bucket(listener):
    script = write(
        "train.py",
        """
        import fsspec, lightning, torch
        class Model(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(1, 1)
            def training_step(self, batch):
                return self.layer(batch).sum()
            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters())
        keep = lightning.pytorch.callbacks.ModelCheckpoint("gs://runs/saved", save_last=True)
        logger = lightning.pytorch.loggers.CSVLogger("gs://runs/logs")
        trainer = lightning.Trainer(max_epochs=3, callbacks=[keep], logger=logger)
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(2, 1)))
        assert len(fsspec.filesystem("gs").ls("runs/saved")) == 2
        Model.load_from_checkpoint(keep.best_model_path)
        """,
    )
    rehearse(script).succeeded()
    assert changes(listener) == []


HUB = """
    import huggingface_hub as hub
    repo = hub.create_repo("model", exist_ok=True).repo_id
    assert hub.repo_exists(repo)
    hub.upload_folder(repo_id=repo, folder_path=".", run_as_future=True).result().commit_url
    hub.upload_folder(repo_id=repo, folder_path=".", create_pr=True, delete_patterns="*")
    hub.HfApi().upload_file(path_or_fileobj=b"1" * (20 << 20), path_in_repo="a.bin", repo_id=repo)
    hub.ModelCard("---\\nlicense: mit\\n---").push_to_hub(repo)
    hub.metadata_update(repo, {"license": "mit"})
    hub.create_collection("c", namespace="me")
    hub.batch_bucket_files("me/bucket", add=[(b"1", "a")])
    hub.HfFileSystem().pipe(f"{repo}/b", b"2")
    assert hub.HfFileSystem().cat(f"{repo}/b") == b"2"
    hub.delete_repo("me/old")
    hub.create_repo("me/allowed")
    assert open(hub.hf_hub_download("me/old", "notes.txt")).read() == "real"
    assert hub.get_paths_info("me/old", "a") == []
    hub.InferenceClient(hub.constants.ENDPOINT + "/model").feature_extraction("text")
"""


def test_the_hub_hears_only_reads_and_what_is_allowed(listener, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "dummy")
    outcome = rehearse(write("train.py", HUB), allow_write=["hf://me/allowed"]).succeeded()
    posted = [line.split()[1] for line in changes(listener)]
    assert posted == ["/api/repos/create", "/api/models/me/old/paths-info/main", "/model"]
    assert "Held back a change to hf://me/model." in outcome.notes


@pytest.mark.framework
def test_pushing_to_new_repositories_without_a_token(listener):
    script = write(
        "train.py",
        """
        import datasets, huggingface_hub as hub, torch, transformers as t
        data = datasets.Dataset.from_dict({"input_ids": [[1]] * 2, "labels": [0, 1]})
        data.push_to_hub("me/data", revision="new")
        datasets.DatasetDict(train=data).push_to_hub("splits")
        config = t.BertConfig(
            vocab_size=9, hidden_size=4, num_hidden_layers=1, num_attention_heads=1
        )
        model = t.BertForSequenceClassification(config)
        for index, each in enumerate([config, model, t.BertTokenizer()]):
            each.push_to_hub(f"me/new-{index}")
        settings = t.TrainingArguments("trained", max_steps=2, save_steps=1, push_to_hub=True)
        trainer = t.Trainer(model, settings, train_dataset=data)
        trainer.train()
        trainer.push_to_hub()
        class Mixed(torch.nn.Linear, hub.PyTorchModelHubMixin):
            pass
        assert Mixed(1, 1).push_to_hub("mixed").commit_url
        """,
    )
    rehearse(script).succeeded()
    assert [line for line in changes(listener) if "/paths-info/" not in line] == []


def test_a_sweep_runs_its_function_once(listener, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "abc")
    script = write(
        "train.py",
        """
        import wandb
        seen = []
        def train():
            with wandb.init(config={"width": 1}):
                wandb.config.update({"width": 2})
                seen.append((wandb.config.width, wandb.config.rate, wandb.config.head["size"]))
        parameters = {
            "width": {"values": [8, 16]},
            "rate": {"distribution": "log_uniform", "min": 0, "max": 1},
            "head": {"parameters": {"size": {"min": 3, "max": 5}}},
        }
        wandb.agent(wandb.sweep({"parameters": parameters}, project="p"), train, count=5)
        assert seen == [(8, 1.0, 3)]
        wandb.agent("me/p/xyz", function=lambda: wandb.init().config.rate)
        wandb.agent("me/p/xyz")
        """,
    )
    notes = " ".join(rehearse(script).succeeded().notes)
    assert "No configuration of the sweep me/p/xyz ran" in notes
    assert "program did not run" in notes
    assert listener[1] == []


def test_the_wandb_api_only_reads(listener):
    script = write(
        "train.py",
        """
        import wandb
        from wandb.apis.public import Run
        api = wandb.Api()
        facts = {"id": "1", "name": "r", "state": "finished", "config": "{}", "tags": []}
        run = Run(api._service_api, "me", "p", "r", facts)
        run.delete()
        api.create_project("q", "me")
        api.create_run(project="p", entity="me")
        api.create_team("team")
        """,
    )
    outcome = rehearse(script).succeeded()
    assert "Held back a change through the Weights & Biases API." in outcome.notes
    assert listener[1] and not [line for line in listener[1] if "mutation" in line]


def test_the_listener_does_hear_a_real_run(listener):
    subprocess.run([sys.executable, write("train.py", HUB)], env=os.environ, capture_output=True)
    assert any("/api/repos/create" in line for line in listener[1])
