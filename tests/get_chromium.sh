#!/bin/sh
# get_chromium.sh VENV: put a Chromium for the tests in VENV/bin. Needs no root, and installs nothing
# outside VENV. Debian's packages are unpacked where there are any; elsewhere Playwright brings one.
set -eu
venv=$(cd "$1" && pwd)
home=$venv/chromium

apt_get() {
    apt-get -qq -o Dir::State::Lists="$home/apt/lists" -o Dir::Cache="$home/apt" \
        -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" "$@"
}

# The browser, and those of its libraries that this machine lacks.
download_from_debian() {
    command -v apt-get >/dev/null &&
        mkdir -p "$home/apt/lists/partial" "$home/apt/archives/partial" &&
        apt_get update &&
        apt_get install --download-only --no-install-recommends --reinstall \
            chromium-headless-shell chromium-common fonts-dejavu-core
}

unpack() {
    for package in "$home"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$home"; done
    rm -r "$home/apt"
    echo "<fontconfig><dir>$home/usr/share/fonts</dir><cachedir>$home/fonts</cachedir>
<include ignore_missing=\"yes\">/etc/fonts/conf.d</include></fontconfig>" >"$home/fonts.conf"
    libraries=$(find "$home" -name '*.so*' -printf '%h\n' | sort -u | paste -sd :)
    cat >"$venv/bin/chromium" <<END
#!/bin/sh
export LD_LIBRARY_PATH="$libraries" FONTCONFIG_FILE="$home/fonts.conf"
exec "$home/usr/lib/chromium/chromium-headless-shell" "\$@"
END
    chmod +x "$venv/bin/chromium"
}

download_with_playwright() {
    export PLAYWRIGHT_BROWSERS_PATH="$home"
    "$venv/bin/uv" pip install --quiet --python "$venv" playwright
    "$venv/bin/playwright" install --only-shell chromium
    ln -sf "$(find "$home" -type f -name '*headless?shell' | head -n 1)" "$venv/bin/chromium"
}

if download_from_debian; then unpack; else download_with_playwright; fi
"$venv/bin/chromium" --version
