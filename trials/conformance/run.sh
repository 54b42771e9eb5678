#!/bin/sh
# Prints what the suite and `pinfold doctor` find on each backend, in sections that start with @@.
#
# usage: run.sh FOLDER FILTER BACKEND...
# FOLDER holds `suite` and `pinfold`, where every user can run them. Only cases whose names match
# FILTER are run; the probes count as the case `doctor-BACKEND`.
folder=$1 filter=$2
shift 2
# A case that cannot run is then a failure.
export CI=true
cd "$folder/empty" || exit

doctor() {
    echo "@@ doctor $backend"
    "$@" env -i PATH=/usr/bin:/bin HOME=/nonexistent "$folder/pinfold" doctor --json --backend "$backend"
}

echo "@@ system"
uname -srm
id -u
for backend; do
    if [ "$backend" != native ] && echo "doctor-$backend" | grep -qE "$filter"; then
        doctor env
        [ "$(id -u)" != 0 ] || doctor setpriv --reuid 54321 --regid 54321 --clear-groups
    fi
    cases=$("$folder/suite" --list | sed -n 's/: test$//p' | grep -F "::$backend::" | grep -E "$filter")
    [ -n "$cases" ] || continue
    echo "@@ suite $backend"
    # shellcheck disable=SC2086 # One argument for each case.
    "$folder/suite" --exact $cases 2>&1
done
echo "@@ end"
