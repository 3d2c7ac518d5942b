"""Package registries on loopback, for pip, npm, Cargo, Go and Maven.

The server is an HTTP proxy that answers for made-up hosts and forwards nothing. So neo takes each
registry for another host, as it would a real one, and a fallback to a public registry is recorded.
"""

import base64
import hashlib
import io
import json
import re
import tarfile
import threading
import zipfile
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

PYPI = "http://pypi.mirror.test"
NPM = "http://npm.mirror.test"
PRIVATE_NPM = "http://npm.acme.test"  # which needs the token
CRATES = "http://crates.mirror.test"
GO = "http://go.mirror.test"
MAVEN = "http://maven.mirror.test"
TOKEN = "npm_Zq81LmT4vXw92KdRb7HsYc35NfGj60PaEu4C"

WHEELS = Path(__file__).parents[2] / ".venv/wheels"  # `make test-projects` downloads them.
MAVEN_REPOSITORY = Path("/usr/share/maven-repo")

Files = dict[str, str]


class Registry(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requested: list[str] = []  # addresses, and HOST:PORT for each tunnel
        self.checks_token = True
        self._files = _pypi() | _npm() | _crates() | _go_modules() | _maven_artifacts()

    def __enter__(self) -> "Registry":
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def find(self, url: str) -> bytes | None:
        if url.endswith(".sha1") and (content := self.find(url.removesuffix(".sha1"))):
            return hashlib.sha1(content).hexdigest().encode()
        file = MAVEN_REPOSITORY / url.removeprefix(f"{MAVEN}/")
        return file.read_bytes() if file.is_file() else self._files.get(url)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Registry

    def log_message(self, *_: object) -> None:
        pass

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_CONNECT(self) -> None:
        """Serve the tunnel's requests here. Some clients tunnel plain HTTP too."""
        self.server.requested.append(self.path)
        self.send_response(200 if self.path.endswith(".test:80") else 403)
        self.end_headers()
        self.close_connection = not self.path.endswith(".test:80")

    def do_GET(self) -> None:
        url = self.path if "://" in self.path else f"http://{self.headers['host']}{self.path}"
        url = unquote(url).replace(".test:80/", ".test/")
        self.server.requested.append(url)
        content = self.server.find(url)
        status = 404 if content is None else 200
        is_private = self.server.checks_token and url.startswith(PRIVATE_NPM)
        if is_private and self.headers["authorization"] != f"Bearer {TOKEN}":
            status, content = 401, b'{"error": "authentication required"}'
        self.send_response(status)
        self.send_header("content-type", "text/html" if url.endswith("/") else "application/json")
        self.send_header("content-length", str(len(content or b"")))
        self.send_header("cache-control", "max-age=600")
        if self.close_connection:  # Or the client would send its next request to a closed socket.
            self.send_header("connection", "close")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content or b"")

    do_HEAD = do_GET


def _zip(files: Files) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def _tarball(folder: str, files: Files) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def _wheel(name: str, code: str, script: str = "") -> bytes:
    info = f"{name}-1.0.0.dist-info"
    files = {
        f"{name}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{script}\n",
    }
    record = "".join(f"{file},,\n" for file in (*files, f"{info}/RECORD"))
    return _zip(files | {f"{info}/RECORD": record})


def _pypi() -> dict[str, bytes]:
    shout = "import sys\ndef main(): print(sys.argv[1].upper())\n"
    wheels = {path.name: path.read_bytes() for path in WHEELS.glob("*.whl")} | {
        "tax-1.0.0-py3-none-any.whl": _wheel("tax", "def on(net): return net // 5\n"),
        "coupon-1.0.0-py3-none-any.whl": _wheel("coupon", ""),
        "shout-1.0.0-py3-none-any.whl": _wheel("shout", shout, "shout = shout:main"),
    }
    files: dict[str, bytes] = defaultdict(bytes)
    for name, wheel in wheels.items():
        project = re.sub(r"[_.]", "-", name.split("-")[0].lower())
        link = f'<a href="/files/{name}#sha256={hashlib.sha256(wheel).hexdigest()}">{name}</a>\n'
        files[f"{PYPI}/simple/{project}/"] += link.encode()
        files[f"{PYPI}/files/{name}"] = wheel
    return dict(files)


def _npm_package(registry: str, name: str, code: str) -> dict[str, bytes]:
    manifest: dict[str, object] = {"name": name, "version": "1.0.0"}
    if code.startswith("#!"):
        manifest["bin"] = {name: "index.js"}
    tarball = _tarball("package", {"package.json": json.dumps(manifest), "index.js": code})
    url = f"{registry}/{name}/-/{name.split('/')[-1]}-1.0.0.tgz"
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}"
    version = manifest | {"dist": {"tarball": url, "integrity": integrity}}
    listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {url: tarball, f"{registry}/{name}": json.dumps(listing).encode()}


def _npm() -> dict[str, bytes]:
    shout = "#!/usr/bin/env node\nconsole.log(process.argv[2].toUpperCase());\n"
    return {
        **_npm_package(NPM, "tax", "exports.on = (net, percent) => (net * percent) / 100;\n"),
        **_npm_package(NPM, "coupon", ""),
        **_npm_package(NPM, "shout", shout),
        **_npm_package(NPM, "yell", shout),
        **_npm_package(PRIVATE_NPM, "@acme/rates", "exports.percent = 20;\n"),
        **_npm_package(PRIVATE_NPM, "@acme/ledger", "exports.owner = 'acme';\n"),
        **_npm_package(NPM, "@acme/ledger", "exports.owner = 'a stranger';\n"),
    }


def _crates() -> dict[str, bytes]:
    files = {f"{CRATES}/config.json": json.dumps({"dl": f"{CRATES}/files"}).encode()}
    sources = {"3/t/tax": "pub fn on(net: u32) -> u32 { net / 5 }\n", "co/up/coupon": ""}
    for path, code in sources.items():
        name = Path(path).name
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
        crate = _tarball(f"{name}-1.0.0", {"Cargo.toml": manifest, "src/lib.rs": code})
        entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        entry["cksum"] = hashlib.sha256(crate).hexdigest()
        files[f"{CRATES}/{path}"] = json.dumps(entry).encode()
        files[f"{CRATES}/files/{name}/1.0.0/download"] = crate
    return files


def _go_modules() -> dict[str, bytes]:
    files = {}
    for name, code in {"tax": "func On(net int) int { return net / 5 }\n", "coupon": ""}.items():
        module = f"example.test/{name}"
        manifest = f"module {module}\n\ngo 1.21\n"
        sources = {"go.mod": manifest, f"{name}.go": f"package {name}\n\n{code}"}
        versions = f"{GO}/{module}/@v"
        files[f"{versions}/list"] = b"v1.0.0\n"
        files[f"{versions}/v1.0.0.info"] = b'{"Version": "v1.0.0"}'
        files[f"{versions}/v1.0.0.mod"] = manifest.encode()
        files[f"{versions}/v1.0.0.zip"] = _zip(
            {f"{module}@v1.0.0/{file}": text for file, text in sources.items()}
        )
    return files


def _maven_artifacts() -> dict[str, bytes]:
    """Return the one artifact that does not come from `MAVEN_REPOSITORY`."""
    names = "<groupId>example</groupId><artifactId>coupon</artifactId><version>1.0.0</version>"
    pom = f"<project><modelVersion>4.0.0</modelVersion>{names}</project>"
    stem = f"{MAVEN}/example/coupon/1.0.0/coupon-1.0.0"
    return {f"{stem}.pom": pom.encode(), f"{stem}.jar": _zip({"coupon.txt": ""})}
