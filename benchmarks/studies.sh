#!/usr/bin/env bash
# studies.sh bundled       rebuilds the studies that ship in the package
# studies.sh paper MODEL   runs both papers' tables on a model under both protocols, into the cache
#
# TOPOVIZ may name a launcher, as in TOPOVIZ="accelerate launch -m topoviz.cli".
# SAMPLE, such as ":200", shrinks each dataset; FIT and SWEEP replace those commands' options.
set -euo pipefail

read -ra topoviz <<<"${TOPOVIZ:-topoviz}"
sample=${SAMPLE:-}

build_studies() { # each study's path or name is $1<dataset>$2
  for name in ambigqa situatedqa clamber; do
    "${topoviz[@]}" fit "$name$sample" --out "$1$name$2" --overwrite "${fit_options[@]}"
  done
  for name in ambigqa situatedqa clamber; do
    transfer_options=() vector_options=()
    for other in ambigqa situatedqa clamber; do
      [ "$other" = "$name" ] || transfer_options+=(--on "$other$sample")
    done
    [ "$name" != ambigqa ] || vector_options=(--directions-from "$1situatedqa$2")
    [ "$name" != situatedqa ] || vector_options=(--directions-from "$1ambigqa$2")
    [ "$name" = clamber ] || vector_options+=("${paired_sweep_options[@]}")
    "${topoviz[@]}" compare --study "$1$name$2" "${transfer_options[@]}" --on "starter$sample" \
      "${compare_options[@]}"
    "${topoviz[@]}" sweep --study "$1$name$2" "${vector_options[@]}" "${sweep_options[@]}"
    topoviz evaluate --study "$1$name$2"
  done
}

[ -n "${TOPOVIZ_DATA:-}" ] || topoviz download ambigqa situatedqa situatedqa-natural clamber \
  falseqa umwp

if [ "$1" = bundled ]; then
  output_directory=$(dirname "$0")/../topoviz/bundled
  default_study=$output_directory/default.topoviz
  "${topoviz[@]}" fit starter starter-chatty starter-varied starter-context falseqa:2400 \
    umwp-short:1500 situatedqa-natural:600 clamber-natural:600 \
    --prior 0.35 --out "$default_study" --overwrite
  "${topoviz[@]}" compare --study "$default_study" --sample 0 --on typed
  "${topoviz[@]}" sweep --study "$default_study" --layer 18 --k 100 --validation 24 --test 80 \
    --others 20
  fit_options=() compare_options=(--sample 40)
  sweep_options=(--layer 14 --validation 24 --others 20) paired_sweep_options=(--layer 18)
  build_studies "$output_directory/" .topoviz
else
  read -ra sweep_options <<<"${SWEEP:---full --test 500}"
  compare_options=(--sample 640) paired_sweep_options=()
  read -ra fit_options <<<"--model $2 ${FIT:-}"
  build_studies "$(basename "$2")-" ""
  fit_options+=(--protocol paper --span prompt)
  build_studies "$(basename "$2")-" -paper
fi
