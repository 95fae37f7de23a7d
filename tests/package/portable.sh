#!/usr/bin/env bash
# usage: tests/package/portable.sh FOLDER GLIBC_VERSION
# Fails if an ELF file in an unpacked tarball needs a newer glibc, or a library that is neither inside nor glibc's.
source "$(dirname "$0")/../../scripts/common.sh"
folder=$1 glibc=$2
export LC_ALL=C

faults=0 files=0
fault() {
  echo "$*" >&2
  faults=$((faults + 1))
}

while read -r file; do
  [[ $(head -c 4 "$file" | tr -d '\0') == $'\x7fELF' ]] || continue
  files=$((files + 1))
  facts=$(readelf --wide --dynamic --version-info "$file")
  # A name with no number, such as GLIBC_ABI_DT_RELR, sorts last and so fails.
  newest=$({ sed -n 's/.* Name: GLIBC_\([^ ]*\) .*Version:.*/\1/p' <<<"$facts" && echo "$glibc"; } | sort -V | tail -n 1)
  [[ $newest == "$glibc" ]] || fault "$file needs GLIBC_$newest"
  while read -r library; do
    [[ -f $folder/lib/$library ]] || grep -qEf packaging/glibc.txt <<<"$library" || fault "$file needs $library"
  done < <(sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p' <<<"$facts")
  while read -r path; do
    [[ $path == "\$ORIGIN"* ]] || fault "$file looks for libraries in '$path'"
  done < <(sed -n 's/.*(R.*PATH).*\[\(.*\)\]/\1/p' <<<"$facts" | tr : '\n')
done < <(find "$folder" -type f ! -path "$folder/include/*")

# MKL's core names each kernel that it may open. It names the threading layers too, of which LibTorch links one.
while read -r kernel; do
  [[ -f $folder/lib/$kernel ]] || fault "MKL may open $kernel, which is missing"
done < <(grep -aohE 'libmkl_[a-z0-9_]+\.so\.[0-9]+' "$folder"/lib/libmkl_core.so.* | grep -vE '_thread|_sequential' | sort -u)

((files > 0)) || die "$folder has no ELF file."
((faults == 0)) || die "the tarball would not run on a bare node with glibc $glibc."
say "$files ELF files need no more than glibc $glibc."
