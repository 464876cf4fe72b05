#!/bin/bash
# Stands in for `docker` during a build. Docker's daemon runs the build's commands, so they are no descendants of the
# job. They get a limit of file locks, which Linux ignores, as a mark by which the memory guard finds them.
mark=(--ulimit "locks=$SPARKD_BUILD_MARK")
case "${1-} ${2-}" in
  "build "*) set -- build --force-rm "${mark[@]}" "${@:2}" ;;
  "buildx build" | "builder build" | "image build") set -- "$1" build --force-rm "${mark[@]}" "${@:3}" ;;
  "run "*) set -- run "${mark[@]}" "${@:2}" ;;
esac
exec "$SPARKD_BUILD_DOCKER" "$@"
