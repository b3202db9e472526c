#!/usr/bin/env bash
# Draws docs/report.png, the top of the report for a rebalance of docs/cluster.json.
# It needs Chromium (CHROMIUM names another binary) and pngquant.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -o "$work" ./examples/kmove
"$work/kmove" plan rebalance --snapshot docs/cluster.json >"$work/plan.json"
"$work/kmove" report --snapshot docs/cluster.json --html "$work/report.html" "$work/plan.json"

flags=(--headless --log-level=3 --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync
	--host-resolver-rules="MAP * ~NOTFOUND") # the page needs no network
((EUID != 0)) || flags+=(--no-sandbox) # Chromium does not start as root without it
"${CHROMIUM:-chromium}" "${flags[@]}" --user-data-dir="$work/profile" --hide-scrollbars \
	--window-size=1100,1010 --screenshot="$work/report.png" "file://$work/report.html"
pngquant --strip --nofs 64 - <"$work/report.png" >docs/report.png
