#!/bin/bash
# Applies pull requests to the installed vLLM, as far as they change its Python package. One that changes compiled code
# needs `sparkd image build`.
#
#   MOD_VLLM_PRS  their numbers, or the URLs of pull requests or diffs, split at blanks
set -euo pipefail

read -ra requests <<<"${MOD_VLLM_PRS:?name the pull requests to apply}"
packages=$(python3 -c 'import importlib.util as u, os; print(os.path.dirname(os.path.dirname(u.find_spec("vllm").origin)))')
for request in "${requests[@]}"; do
  url=$request
  [[ $url == *://* ]] || url=https://github.com/vllm-project/vllm/pull/$url
  [[ $url == *.diff || $url == *.patch ]] || url=${url%/}.diff
  python3 -c 'import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen(sys.argv[1], timeout=60).read())' \
    "$url" >whole.diff
  if grep -E -m1 '^diff --git a/(csrc/|cmake/|rust/|CMakeLists\.txt|setup\.py)' whole.diff >&2; then
    echo "$request changes compiled code; use: sparkd image build RECIPE -- --apply-vllm-pr $request" >&2
    exit 1
  fi
  awk '/^diff --git /{ wanted = $3 ~ /^a\/vllm\// } wanted' whole.diff >package.diff
  [[ -s package.diff ]] || { echo "$request changes nothing in vLLM's package" >&2 && exit 1; }
  if patch --directory "$packages" -p1 --reverse --force --dry-run --silent <package.diff &>/dev/null; then
    echo "This vLLM has $request already"
  else
    patch --directory "$packages" -p1 --forward --batch --no-backup-if-mismatch <package.diff
  fi
done
