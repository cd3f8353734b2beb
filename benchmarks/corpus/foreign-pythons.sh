#!/bin/sh
# Makes a Python 3.11 for aarch64 and one for musl from Debian's packages, so that run.py can
# import those platforms' sets too. Needs root, mmdebstrap, gcc and make; it writes only in FOLDER.
#
#   benchmarks/corpus/foreign-pythons.sh FOLDER
#   python benchmarks/corpus/run.py CACHE --python aarch64 FOLDER/aarch64 --python musl FOLDER/musl
set -eu

mkdir -p "${1:?give a folder}"
cd "$1"
here=$(pwd)

unpack() { # FOLDER ARCHITECTURE SUITE PACKAGES
    [ -d "$1" ] || mmdebstrap --quiet --variant=extract --arch="$2" --include="$4" "$3" "$1"
}

# aarch64: Debian's own Python, under QEMU.
unpack arm64-root arm64 bookworm python3.11,libstdc++6,zlib1g
unpack qemu-root amd64 bookworm qemu-user-static
cat > aarch64 <<END
#!/bin/sh
exec "$here/qemu-root/usr/bin/qemu-aarch64-static" -L "$here/arm64-root" \\
    "$here/arm64-root/usr/bin/python3.11" "\$@"
END
chmod +x aarch64

# musl: Debian has no such Python, so it is compiled. Debian 12's musl is older than musllinux's.
unpack musl-root amd64 trixie musl-dev
prefix=$here/musl-root/usr
libc=$prefix/lib/x86_64-linux-musl
sed "s|/usr/|$prefix/|g; s|/lib/ld-musl-x86_64.so.1|$libc/libc.so|" "$libc/musl-gcc.specs" > specs
printf '#!/bin/sh\nexec gcc -specs="%s/specs" "$@"\n' "$here" > musl-gcc
chmod +x musl-gcc

mkdir -p source/lists/partial
cd source
echo "deb-src http://deb.debian.org/debian bookworm main" > sources.list
apt="apt-get -qq -o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD -o APT::Sandbox::User=root"
$apt update
$apt source --download-only zlib libffi python3.11
for archive in *.orig.tar.*z *.orig.tar.bz2; do tar xf "$archive"; done

export CC="$here/musl-gcc" CFLAGS="-O0 -w -Wfatal-errors" PKG_CONFIG_LIBDIR="$prefix/lib/pkgconfig"
# The kernel's headers do not depend on the libc.
ln -sfn /usr/include/linux /usr/include/asm-generic /usr/include/x86_64-linux-gnu/asm \
    "$prefix/include/x86_64-linux-musl"
export CPPFLAGS="-I$prefix/include" LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib"
(cd zlib-*/ && ./configure --prefix="$prefix" && make -s install)
(cd libffi-*/ && ./configure -q --prefix="$prefix" --disable-docs --disable-static \
    --disable-multi-os-directory && make -s install)
cd Python-*/
# Before 3.11.4, configure names every Linux "gnu", and musllinux's modules would not be found.
sed -i 's/x86_64-linux-gnu/x86_64-linux-musl/; s/MULTIARCH=$($CC --print-multiarch.*/MULTIARCH=/' configure
sed -i '/self.add_multiarch_paths()/d' setup.py # Those are glibc's headers.
./configure -q --prefix="$prefix" --without-ensurepip --disable-test-modules OPT=-DNDEBUG
make -s
ln -sf "$PWD/python" "$here/musl"
