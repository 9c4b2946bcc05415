from upmass_onboard import frames
