#!/usr/bin/env bash
# Runs the tests that need cgroup v2, systemd or the kernel's ESP, in a small VM.
#
# The VM boots Debian's kernel and this machine's own systemd, from a read-only view of this
# machine's files. It has no network, and takes about five minutes.
# Needs Debian, root, the .venv of `make test`, and:
#   apt-get install qemu-system-x86 busybox-static cpio kmod nftables systemd
set -euo pipefail
cd "$(dirname "$0")/.."
repo=$PWD kernel=$PWD/.tools/kernel work=$(mktemp -d)
tests=${*:-tests/hosts/test_cgroup.py tests/hosts/vm_systemd.py tests/ran/vm_ipsec.py}
trap 'rm -rf "$work"' EXIT

if [ ! -d "$kernel" ]; then
  package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')
  (cd "$work" && apt-get download -qq "$package")
  mkdir -p .tools && dpkg-deb -x "$work"/*.deb "$work/kernel" && mv "$work/kernel" "$kernel"
fi
release=$(basename "$kernel"/lib/modules/*)
[ -f "$kernel/lib/modules/$release/modules.dep" ] || depmod -b "$kernel" "$release"

modules="virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci"
modules+=" netfs fscache 9pnet 9pnet_virtio 9p overlay"
mkdir -p "$work"/initrd/{bin,host,changes,root}
cp "$(command -v busybox)" "$work/initrd/bin/"
for module in $modules; do
  find "$kernel" -name "$module.ko" -exec cp {} "$work/initrd/" \;
done

cat >"$work/initrd/check.service" <<END
[Unit]
DefaultDependencies=no
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
WorkingDirectory=$repo
StandardOutput=file:/dev/ttyS0
Environment=PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
ExecStart=$repo/.venv/bin/pytest -q --color=no --tb=short $tests
ExecStart=/bin/echo every check passed
END

cat >"$work/initrd/init" <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in $modules; do [ ! -f /\$module.ko ] || insmod /\$module.ko; done
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
mount -t tmpfs changes /changes && mkdir /changes/upper /changes/work
mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work root /root
rm -f /root/.dockerenv
rm -rf /root/lib/modules && ln -s $kernel/lib/modules /root/lib/modules
cp /check.service /root/etc/systemd/system/
exec switch_root /root /lib/systemd/systemd --unit=check.service
END
chmod +x "$work/initrd/init"
(cd "$work/initrd" && find . | cpio -o -H newc --quiet) >"$work/initrd.cpio"

timeout 1200 qemu-system-x86_64 -cpu max -m 1024 -nographic -no-reboot -nic none \
  -kernel "$kernel"/boot/vmlinuz-* -initrd "$work/initrd.cpio" \
  -append "console=ttyS0 quiet panic=-1 systemd.log_target=console systemd.log_level=notice" \
  -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
  </dev/null | tee "$work/console"
grep -q "every check passed" "$work/console"
