# SPDX-License-Identifier: MIT
"""Runs containers in a guest, under real runtimes, from an image that is made here."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile

IMAGE = "localhost/shop:1"
POD_SUFFIX = "-guest"  # the kubelet adds the node's name to a static pod's

COMMON = r"""
await() { for _ in {1..150}; do "$@" >/dev/null 2>&1 && return; sleep 1; done; "$@"; }
in_memory() { for folder; do mkdir -p "$folder"; mount -t tmpfs tmpfs "$folder"; done; }
mkdir -p /tmp/box
"""

CONTAINERD = f"""
in_memory /var/lib/containerd
cat >/tmp/containerd.toml <<END
version = 2
plugins."io.containerd.grpc.v1.cri".sandbox_image = "{IMAGE}"
END
containerd -c /tmp/containerd.toml >/tmp/runtime.log 2>&1 &
await test -S /run/containerd/containerd.sock
"""

# Each starts its runtime and defines `start NAME CPU_SHARES SCRIPT`, which does not wait for the
# script. A container has the guest's network, and /tmp/box as /box.
RUNTIMES = {
    "podman": f"""
        in_memory /var/lib/containers /var/tmp
        podman() {{ command podman --cgroup-manager cgroupfs --events-backend none "$@"; }}
        podman load -qi image.tar
        start() {{
            podman run -d --rm --network host -v /tmp/box:/box --name $1 --cpu-shares $2 \\
                --log-driver none {IMAGE} sh -c "$3"
        }}""",
    "containerd": CONTAINERD + f"""
        ctr images import image.tar
        start() {{
            ctr run -d --net-host --mount type=bind,src=/tmp/box,dst=/box,options=rbind \\
                --null-io --cpu-shares $2 {IMAGE} $1 sh -c "$3"
        }}""",
    "dockerd": f"""
        in_memory /var/lib/docker
        dockerd --bridge none --iptables=false --ip-forward=false \\
            --exec-opt native.cgroupdriver=cgroupfs >/tmp/runtime.log 2>&1 &
        await test -S /run/docker.sock
        docker load -qi image.tar
        start() {{
            docker run -d --rm --network host -v /tmp/box:/box --name $1 --cpu-shares $2 \\
                {IMAGE} sh -c "$3"
        }}""",
    # Without an API server, it runs the pods that it finds in a folder.
    "kubelet": CONTAINERD + f"""
        ctr -n k8s.io images import image.tar
        in_memory /var/lib/kubelet /var/log /tmp/pods
        jq -n '{{kind: "KubeletConfiguration", apiVersion: "kubelet.config.k8s.io/v1beta1",
                staticPodPath: "/tmp/pods", enableServer: false, healthzPort: 0,
                authentication: {{webhook: {{enabled: false}}}},
                authorization: {{mode: "AlwaysAllow"}},
                localStorageCapacityIsolation: false, makeIPTablesUtilChains: false}}' \\
            >/tmp/kubelet.json
        $kubelet --config /tmp/kubelet.json >/tmp/kubelet.log 2>&1 &
        start() {{
            jq -n --arg name $1 --arg cpu $(($2 > 1024 ? 1500 : 1))m --arg script "$3" '{{
                apiVersion: "v1", kind: "Pod", metadata: {{name: $name, namespace: "shop"}},
                spec: {{hostNetwork: true, restartPolicy: "Never",
                       volumes: [{{name: "box", hostPath: {{path: "/tmp/box"}}}}],
                       containers: [{{name: $name, image: "{IMAGE}", imagePullPolicy: "Never",
                                     command: ["sh", "-c", $script],
                                     resources: {{requests: {{cpu: $cpu}}}},
                                     volumeMounts: [{{name: "box", mountPath: "/box"}}]}}]}}
            }}' >/tmp/pod.json
            cp /tmp/pod.json /tmp/pods/.new; mv /tmp/pods/.new /tmp/pods/$1.json
        }}""",
}


def setup_script(runtime):
    return f"kubelet={shutil.which('kubelet')}\n{COMMON}\n{RUNTIMES[runtime]}\n"


def _add(archive, name, data):
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(data), 0o755
    archive.addfile(entry, io.BytesIO(data))


def write_image(path, busybox):
    """BusyBox and the host's Redis, in the format of `docker save`."""
    redis = shutil.which("redis-check-rdb")  # the server under another name
    libraries = re.findall(r"(/\S+) \(", subprocess.check_output(["ldd", redis], text=True))
    files = {"/bin/sh": busybox, "/bin/sleep": busybox, "/bin/redis-server": redis,
             **{library: library for library in libraries}}
    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        for name, source in files.items():
            with open(source, "rb") as file:
                _add(archive, name[1:], file.read())
    digest = hashlib.sha256(layer.getvalue()).hexdigest()
    config = json.dumps({"architecture": "amd64", "os": "linux",
                         "config": {"Cmd": ["sleep", "1d"], "Env": ["PATH=/bin"]},
                         "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]}}).encode()
    config_name = f"{hashlib.sha256(config).hexdigest()}.json"
    manifest = [{"Config": config_name, "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as archive:
        _add(archive, "layer.tar", layer.getvalue())
        _add(archive, config_name, config)
        _add(archive, "manifest.json", json.dumps(manifest).encode())
