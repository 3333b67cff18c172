# A tag vX.Y.Z publishes the archives, the image and the charts. The repository needs the variables REGISTRY (a host) and
# REGISTRY_PATH, and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  REGISTRY: ${{ vars.REGISTRY }}
  HOME_IN_REGISTRY: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_PATH }}
  REGISTRY_USER: ${{ secrets.REGISTRY_USER }}

jobs:
  archive:
    strategy:
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.95
      - run: hack/release.sh
      - name: The tag is the version
        run: test "$(target/release/convoy --version)" = "convoy ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist

  image:
    needs: archive
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          ARCH: ${{ matrix.arch }}
        run: |
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          docker build --push --tag "$HOME_IN_REGISTRY/convoy:${GITHUB_REF_NAME#v}-$ARCH" .

  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - env:
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          GH_TOKEN: ${{ github.token }}
        run: |
          version=${GITHUB_REF_NAME#v}
          image=$HOME_IN_REGISTRY/convoy
          docker login "$REGISTRY" --username "$REGISTRY_USER" --password-stdin <<<"$PASSWORD"
          docker buildx imagetools create --tag "$image:$version" "$image:$version-amd64" "$image:$version-arm64"
          sed -i "s|repository: convoy,|repository: $image,|" charts/*/values.yaml
          helm package charts/*/ --destination dist --version "$version" --app-version "$version"
          for chart in dist/*.tgz; do helm push "$chart" "oci://$HOME_IN_REGISTRY/charts"; done
          gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md dist/*
