// SPDX-License-Identifier: MIT
/* Whether the kernel takes the module, and whether this user and this program can use it. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "doctor.h"

#define DKMS_CERTIFICATE "/var/lib/dkms/mok.pub"
#define UBUNTU_CERTIFICATE "/var/lib/shim-signed/mok/MOK.der"
#define KERNEL_LOG "sudo dmesg | tail"

struct attempt {
	bool made;
	int status;
	char output[LINE_BYTES];
};

/* securityfs is not mounted everywhere, so the kernel's command line is asked too. */
static bool is_locked_down(const char *mode)
{
	return strstr(FILE_TEXT("/sys/kernel/security/lockdown"), PHRASE("[%s]", mode)) ||
	       strstr(FILE_TEXT("/proc/cmdline"), PHRASE("lockdown=%s", mode));
}

/* Returns whether it makes the kernel demand signatures. */
static bool check_lockdown(struct checks *checks)
{
	if (is_locked_down("confidentiality")) {
		WARN(checks, "lockdown", NULL,
		     "confidentiality: modules must be signed, tracefs "
		     "is disabled, and samples lack kernel addresses");
		return true;
	}
	if (is_locked_down("integrity")) {
		OK(checks, "lockdown", "integrity: modules must be signed");
		return true;
	}
	OK(checks, "lockdown", "none");
	return false;
}

static bool was_refused_for_signature(const struct attempt *attempt, bool demanded)
{
	/* Lockdown refuses an unsigned module with EPERM. */
	return attempt->status && (strstr(attempt->output, "Key was rejected") ||
				   strstr(attempt->output, "key not available") ||
				   (demanded && strstr(attempt->output, "not permitted")));
}

static char *signature_fix(const struct checks *checks, bool is_signed, char fix[LINE_BYTES])
{
	const char *certificate =
		path_exists(UBUNTU_CERTIFICATE) ? UBUNTU_CERTIFICATE : DKMS_CERTIFICATE;
	char sign[LINE_BYTES] = "";

	/* DKMS signs whatever it builds, once it has openssl to make a key. */
	if (!is_signed)
		format_phrase(sign,
			      "%s openssl mokutil kutap-dkms && sudo dkms build --force "
			      "kutap/%s && sudo dkms install --force kutap/%s && ",
			      packages()->install, checks->installed_version,
			      checks->installed_version);
	return format_phrase(fix, "%ssudo mokutil --import %s", sign, certificate);
}

/* Returns whether the signature is what keeps the module out. */
static bool check_signature(struct checks *checks, const struct attempt *attempt, bool locked_down)
{
	bool demanded =
		locked_down || *FILE_TEXT("/sys/module/module/parameters/sig_enforce") == 'Y';
	const char *signer = MODULE_FIELD(checks->release, "signer");
	bool unsigned_file = *checks->installed_version && !*signer;

	if (demanded && module_is_loaded()) {
		OK(checks, "signature", "demanded by this kernel, which has accepted the module");
	} else if (was_refused_for_signature(attempt, demanded) || (demanded && unsigned_file)) {
		FAIL(checks, "signature", signature_fix(checks, *signer, checks->install_fix),
		     "this kernel loads only modules signed with a key that it trusts, and %s. "
		     "After the fix, reboot and confirm the key at the console",
		     *signer ? PHRASE("'%s' is not enrolled", signer) : "kutap.ko is unsigned");
		return true;
	} else if (demanded) {
		WARN(checks, "signature", signature_fix(checks, true, (char[LINE_BYTES]){ 0 }),
		     "this kernel loads only signed modules, so DKMS's key must be enrolled");
	} else {
		OK(checks, "signature", "not demanded by this kernel");
	}
	return false;
}

static void explain_refusal(struct checks *checks, const struct attempt *attempt)
{
	const char *output = attempt->output;

	if (*FILE_TEXT("/proc/sys/kernel/modules_disabled") == '1')
		FAIL(checks, "module", "echo kutap | sudo tee /etc/modules-load.d/kutap.conf",
		     "kernel.modules_disabled is set, so it can be loaded only early in a boot");
	else if (strstr(output, "Exec format error") || strstr(output, "Unknown symbol"))
		FAIL(checks, "module", checks->install_fix, "it was built for another kernel: %s",
		     output);
	else if (strstr(output, "No such device"))
		FAIL(checks, "module", PHRASE("%s kutap-dkms", packages()->upgrade),
		     "version %s does not fit this kernel's scheduler; a newer one is needed",
		     checks->installed_version);
	else if (!attempt->status)
		FAIL(checks, "module", "modprobe --showconfig | grep kutap",
		     "modprobe's configuration keeps it from loading");
	else
		FAIL(checks, "module", KERNEL_LOG, "it would not load: %s", output);
}

static void check_module(struct checks *checks, const struct attempt *attempt, bool bad_signature)
{
	if (module_is_loaded())
		OK(checks, "module", attempt->made ? "loaded just now" : "loaded");
	else if (!*checks->installed_version && checks->host.flags & KUTAP_HOST_IN_CONTAINER)
		WARN(checks, "module", checks->install_fix,
		     "not loaded, which only the host can do; without it, recording costs more");
	else if (!*checks->installed_version)
		FAIL(checks, "module", checks->install_fix, "not installed for this kernel");
	else if (bad_signature)
		FAIL(checks, "module", checks->install_fix,
		     "installed, but refused for its signature");
	else if (attempt->made)
		explain_refusal(checks, attempt);
	else
		OK(checks, "module", "installed; 'kutap record' will load it");
}

static void check_versions(struct checks *checks)
{
	const char *loaded = FILE_TEXT("/sys/module/kutap/version");
	const char *installed = checks->installed_version;
	const char *module = *loaded ? loaded : installed;

	if (*loaded && *installed && strcmp(loaded, installed) != 0)
		WARN(checks, "versions", RELOAD,
		     "module %s is loaded, but %s is installed; reload it when nothing records",
		     loaded, installed);
	else if (*module && strverscmp(module, kutap_version()) < 0)
		WARN(checks, "versions", PHRASE("%s kutap-dkms && " RELOAD, packages()->upgrade),
		     "module %s is older than libkutap %s, and may lack features", module,
		     kutap_version());
	else
		OK(checks, "versions", "kutap " KUTAP_VERSION ", libkutap %s, module %s",
		   kutap_version(), *module ? module : "absent");
}

static void check_permissions(struct checks *checks)
{
	struct kutap_error error;
	int err;

	checks->module.size = sizeof(checks->module);
	err = kutap_module_probe(&checks->module, &error);
	checks->has_module_info = !err;
	checks->privileged = !err || !geteuid();
	if (!checks->privileged)
		FAIL(checks, "permissions", "sudo kutap doctor",
		     "recording needs root; reading traces does not");
	else if (err == -EACCES)
		FAIL(checks, "permissions", "sudo capsh --print",
		     "this root lacks CAP_PERFMON or "
		     "access to /dev/kutap, as in a container: record on the host, or grant both");
	else if (err == -ENODEV && module_is_loaded())
		FAIL(checks, "permissions",
		     "sudo mknod -m 600 /dev/kutap c $(tr : ' ' </sys/class/misc/kutap/dev)",
		     "the module is loaded, but /dev/kutap is not here. In a container, pass the "
		     "device in or record on the host");
	else if (err && err != -ENODEV)
		FAIL(checks, "permissions", "ls -l /dev/kutap", "%s", error.message);
	else
		OK(checks, "permissions", "this user may record");
}

static void check_capacity(struct checks *checks)
{
	const struct kutap_module_info *module = &checks->module;
	const char *use = PHRASE("%u of %u recordings in use, with %s of %s", module->recordings,
				 module->max_recordings, BYTES_TEXT(module->memory_used_bytes),
				 BYTES_TEXT(module->memory_cap_bytes));

	if (!checks->has_module_info)
		SKIP(checks, "capacity", "the module cannot be asked");
	else if (module->recordings >= module->max_recordings)
		FAIL(checks, "capacity", "sudo fuser -v /dev/kutap", "%s: stop one", use);
	else
		OK(checks, "capacity", "%s", use);
}

void check_loading(struct checks *checks)
{
	struct attempt attempt = {
		.made = !checks->passive && !geteuid() && *checks->installed_version &&
			!module_is_loaded(),
	};
	bool locked_down = check_lockdown(checks);

	if (attempt.made)
		attempt.status =
			run_tool((const char *[]){ "modprobe", "kutap", NULL }, attempt.output);
	check_module(checks, &attempt, check_signature(checks, &attempt, locked_down));
	check_versions(checks);
	check_permissions(checks);
	check_capacity(checks);
}
