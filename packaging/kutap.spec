# SPDX-License-Identifier: MIT
# Build with: rpmbuild -tb kutap-VERSION.tar.xz, the tarball of `meson dist`.
Name:           kutap
Version:        1.0.0
Release:        1%{?dist}
Summary:        Tracer that shows where every nanosecond of every CPU went
License:        MIT
Source0:        %{name}-%{version}.tar.xz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  binutils-devel
BuildRequires:  gcc
BuildRequires:  meson >= 0.57
BuildRequires:  python3 >= 3.6
BuildRequires:  pkgconfig(cairo)
BuildRequires:  pkgconfig(json-c)
BuildRequires:  pkgconfig(libdw)
BuildRequires:  pkgconfig(libelf)
BuildRequires:  pkgconfig(liblzma)
BuildRequires:  pkgconfig(libpng)
BuildRequires:  pkgconfig(libseccomp)
BuildRequires:  pkgconfig(libxxhash)
BuildRequires:  pkgconfig(libzstd)
BuildRequires:  pkgconfig(ncursesw)
BuildRequires:  pkgconfig(pangocairo)
BuildRequires:  pkgconfig(sqlite3)
BuildRequires:  pkgconfig(zlib)

Requires:       libkutap%{?_isa} = %{version}-%{release}
Recommends:     kutap-dkms >= %{version}
Suggests:       libkutap-render%{?_isa} = %{version}-%{release}

%description
kutap records each transition between user code, kernel and idle on a stock
Linux kernel, and explains why a thread was slow. It records through the module
of kutap-dkms or, at a higher cost, through tracefs.

%package dkms
Summary:        Source of kutap's kernel module, for DKMS
License:        GPL-2.0-only AND MIT
BuildArch:      noarch
Requires:       dkms
Requires:       gcc
Requires:       make
Recommends:     kernel-devel

%description dkms
DKMS builds kutap's kernel module for each kernel whose headers are installed.

%package -n libkutap
Summary:        Library that records, decodes and analyses kutap traces
# kutap-symbols is statically linked with libiberty, from binutils-devel. COPYING lists the files.
License:        MIT AND GPL-2.0-or-later WITH GCC-exception-2.0 AND LGPL-2.0-or-later WITH GCC-exception-2.0 AND LGPL-2.0-or-later

%description -n libkutap
The library behind the kutap command. It needs neither Cairo nor fonts.

%package -n libkutap-render
Summary:        Library that draws kutap traces
Requires:       libkutap%{?_isa} = %{version}-%{release}
Requires:       dejavu-sans-fonts

%description -n libkutap-render
Draws timelines, viewers and reports. A host that only records does not need it.

%package -n libkutap-devel
Summary:        Development files for libkutap and libkutap-render
Requires:       libkutap%{?_isa} = %{version}-%{release}
Requires:       libkutap-render%{?_isa} = %{version}-%{release}

%description -n libkutap-devel
The headers and pkg-config files of kutap's libraries.

%prep
%setup -q

# Meson is called directly, since only some distributions have macros for it.
%build
%{?set_build_flags}
meson setup --buildtype=plain --prefix=%{_prefix} --libdir=%{_libdir} \
    --libexecdir=%{_libexecdir} --sysconfdir=%{_sysconfdir} -Dtests=false build
meson compile -C build %{?_smp_mflags}

%install
meson install -C build --no-rebuild --destdir %{buildroot}
rm %{buildroot}%{_libdir}/*.a
install -D -m 644 -t %{buildroot}%{_datadir}/kutap %{buildroot}%{_sysconfdir}/kutap/kutap.conf

# The operator decides when the flight recorder runs. An upgrade neither stops nor restarts it.
%post
systemd-sysusers kutap.conf || :
# Only a new host gets the current defaults, so an upgrade never changes what is recorded.
if [ ! -e %{_sysconfdir}/kutap/kutap.conf ]; then
    install -m 644 %{_datadir}/kutap/kutap.conf %{_sysconfdir}/kutap
fi

%preun
if [ "$1" = 0 ]; then
    systemctl disable --now kutap.service || :
fi

# An upgrade runs this after the old package's scripts, so also a new release of the same version
# ends with its module installed. A loaded module and its recordings are left alone.
%posttrans dkms
%{_libexecdir}/kutap/dkms-build

%preun dkms
dkms remove kutap/%{version} --all || :

%postun dkms
if [ "$1" = 0 ] && [ -d /sys/module/kutap ]; then
    rmmod kutap || :
fi

%files
%{_bindir}/kutap
%dir %{_sysconfdir}/kutap
%ghost %config(noreplace) %{_sysconfdir}/kutap/kutap.conf
%{_datadir}/kutap/
%{_prefix}/lib/systemd/system/kutap.service
%{_prefix}/lib/systemd/system/kutap-module.service
%{_prefix}/lib/sysusers.d/kutap.conf
%{_datadir}/bash-completion/
%{_datadir}/zsh/
%{_mandir}/man1/*
%{_mandir}/man5/*
%doc %{_datadir}/doc/kutap/

%files dkms
%license COPYING
%{_libexecdir}/kutap/
%{_prefix}/src/kutap-%{version}/

%files -n libkutap
%license COPYING
%{_libdir}/libkutap.so.1*
%{_libdir}/kutap/

%files -n libkutap-render
%{_libdir}/libkutap-render.so.1*

%files -n libkutap-devel
%{_includedir}/kutap/
%{_libdir}/*.so
%{_libdir}/pkgconfig/*.pc
%{_mandir}/man3/*
