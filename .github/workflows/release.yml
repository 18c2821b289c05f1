name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  packages:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    # The binary needs a glibc no older than the one that it is built with.
    container: rust:1.95-bookworm
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the version
        run: test "$GITHUB_REF_NAME" = "v$(dpkg-parsechangelog --show-field Version)"
      - name: Build the Debian package, and an archive of its binary
        run: |
          apt-get update -qq
          apt-get install -qq --no-install-recommends build-essential debhelper
          dpkg-buildpackage --build=binary --no-sign
          mkdir dist
          mv ../troika_*.deb dist
          tar -czf "dist/troika-$GITHUB_REF_NAME-linux-$ARCH.tar.gz" \
            LICENSE -C debian/troika/usr/bin troika
      - name: Check that it loads with 16 KiB pages, as on a Raspberry Pi 5
        if: matrix.arch == 'arm64'
        shell: bash
        run: |
          least=$(readelf -lW debian/troika/usr/bin/troika | awk '$1 == "LOAD" { print $NF }' |
            xargs printf '%d\n' | sort -n | sed -n 1p)
          ((least >= 16384))
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  images:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - name: Build, test and push the image
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --tag "$image" .
          .ci/test-image "$image"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"

  publish:
    needs: [packages, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - name: Join the two images under one name
        run: |
          name="ghcr.io/${GITHUB_REPOSITORY,,}"
          image="$name:${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" --tag "$name:latest" "$image"-{amd64,arm64}
      - name: Make the release
        run: |
          sha256sum troika* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes \
            troika* SHA256SUMS
