#!/usr/bin/env bash
# Installs edge-detect as a service: sudo systemd/install.sh [FOLDER_OF_WHEELS]
# With a folder, nothing is downloaded. With DESTDIR, the files are only staged under it.
set -euo pipefail
umask 022
here=$(dirname "$(realpath "$0")")
root=${DESTDIR:-}
home=$root/opt/edge-detect
settings=$root/etc/edge-detect

if [ -z "$root" ] && [ "$(id -u)" != 0 ]; then
  echo "Run this with sudo." >&2
  exit 2
fi

extra="" venv=() offline=()
if [ -e /etc/nv_tegra_release ]; then
  # JetPack's OpenCV and TensorRT belong to the system's Python.
  extra="[jetson]" venv=(--system-site-packages)
elif [ -e /dev/nvidiactl ]; then
  extra="[tensorrt]"
fi
package=$(dirname "$here")
if [ $# -gt 0 ]; then
  if ! package=$(printf '%s\n' "$1"/edge_detect-*.whl | sort -V | tail -1) || [ ! -f "$package" ]; then
    echo "$1 has no wheel of edge-detect: see docs/kiosk.md." >&2
    exit 2
  fi
  offline=(--no-index --find-links "$1")
fi

"${PYTHON:-/usr/bin/python3}" -m venv "${venv[@]}" "$home"
"$home/bin/pip" install --quiet "${offline[@]}" "$package$extra"
"$home/bin/pip" install --quiet "${offline[@]}" --force-reinstall --no-deps "$package"
if [ -e /etc/nv_tegra_release ]; then
  "$home/bin/pip" uninstall --quiet --yes opencv-python-headless
fi

install -D -m 644 -t "$root/etc/systemd/system" "$here"/*.service
install -d -m 750 "$settings"
[ -e "$settings/edge-detect.toml" ] || install -m 640 "$here/edge-detect.toml" "$settings"
[ -z "$root" ] || exit 0

groupadd --system --force render
id edge-detect >/dev/null 2>&1 ||
  useradd --system --user-group --no-create-home --shell /usr/sbin/nologin edge-detect
chgrp -R edge-detect "$settings"
chmod g+s "$settings"
systemctl daemon-reload
systemctl enable edge-detect
systemctl restart --no-block edge-detect-engines edge-detect
echo "Installed. Settings: $settings/edge-detect.toml. Log: journalctl -fu edge-detect"
