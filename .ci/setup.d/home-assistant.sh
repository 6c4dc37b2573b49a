# Home Assistant for the end-to-end tests, as the program hass-headless.
# It needs a newer Python than Debian's, which conda-forge has.
hass_version=2026.12.4
hass_dir=$tools/hass-$hass_version
if [ ! -e "$hass_dir/installed" ]; then
	rm -rf "$hass_dir"
	micromamba create -q -y -p "$hass_dir" -c conda-forge python=3.14.8 uv
	# After Home Assistant itself come the requirements of the demo and of the recorder.
	"$hass_dir/bin/uv" pip install -q --python "$hass_dir/bin/python" "homeassistant==$hass_version" \
		gazetteer-matcher==1.1.0 hassil==3.13.1 home-assistant-intents==2026.12.1 \
		PyTurboJPEG==1.8.3 av==19.0.2 numpy==2.3.2 mutagen==1.48.1 ha-ffmpeg==3.2.2
	touch "$hass_dir/installed"
fi
# Only what a test configures is started: no web front end, and nothing that calls out.
cat >"$tools/bin/hass-headless" <<EOF
#!$hass_dir/bin/python
import sys
from homeassistant import __main__, bootstrap
bootstrap.DEFAULT_INTEGRATIONS.clear()
bootstrap.CRITICAL_INTEGRATIONS.clear()
sys.exit(__main__.main())
EOF
chmod +x "$tools/bin/hass-headless"
