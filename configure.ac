AC_INIT([surelink], m4_esyscmd_s([sed -n 's/^__version__ = "\(.*\)"/\1/p' surelink/__init__.py]))
AC_CONFIG_SRCDIR([core/wire/format.hh])

dnl Which Click, if any. The embedded driver is always built.
AC_ARG_WITH([click],
    [AS_HELP_STRING([--with-click=PREFIX],
        [build the package for the Click installed under PREFIX (default: the one on PATH, if any)])],
    [], [with_click=check])

CLICK_PREFIX=
AS_CASE([$with_click],
    [no], [],
    [yes|check], [
        AC_PATH_PROG([CLICK_BUILDTOOL], [click-buildtool])
        AS_IF([test -n "$CLICK_BUILDTOOL"],
            [CLICK_PREFIX=`dirname "$CLICK_BUILDTOOL"`; CLICK_PREFIX=`dirname "$CLICK_PREFIX"`],
            [test "$with_click" = yes],
            [AC_MSG_ERROR([Click is not on PATH; name its prefix with --with-click=PREFIX])])],
    [CLICK_PREFIX=`cd "$with_click" 2>/dev/null && pwd` || CLICK_PREFIX=$with_click])

AS_IF([test -n "$CLICK_PREFIX"], [
    for file in bin/click bin/click-buildtool share/click/pkg-config.mk include/click/config.h; do
        AS_IF([test ! -r "$CLICK_PREFIX/$file"],
            [AC_MSG_ERROR([$CLICK_PREFIX/$file is missing: install Click's user-level driver there, or use --without-click])])
    done
    dnl Click looks for packages under its own prefix.
    AS_IF([test "$prefix" = NONE], [prefix=$CLICK_PREFIX])])
AC_SUBST([CLICK_PREFIX])

AC_PROG_CXX
AC_LANG([C++])
AC_CHECK_HEADER([openssl/kdf.h], [], [AC_MSG_ERROR([OpenSSL's headers are missing (Debian: libssl-dev)])])
AC_CHECK_LIB([crypto], [EVP_CIPHER_fetch], [],
    [AC_MSG_ERROR([OpenSSL 3.0 or later is needed (Debian: libssl-dev)])])
AC_CHECK_HEADER([lz4.h], [], [AC_MSG_ERROR([LZ4's header is missing (Debian: liblz4-dev)])])
AC_CHECK_LIB([lz4], [LZ4_compress_default], [], [AC_MSG_ERROR([liblz4 is needed (Debian: liblz4-dev)])])
AC_CHECK_HEADER([isa-l/erasure_code.h], [], [AC_MSG_ERROR([ISA-L's headers are missing (Debian: libisal-dev)])])
AC_CHECK_LIB([isal], [ec_encode_data], [], [AC_MSG_ERROR([ISA-L is needed (Debian: libisal-dev)])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_IF([test -n "$CLICK_PREFIX"],
    [AC_MSG_NOTICE([building the package for Click in $CLICK_PREFIX, and the embedded driver])],
    [AC_MSG_NOTICE([building the embedded driver only])])
