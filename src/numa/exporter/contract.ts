// What the exporter and the DaemonSet that runs it agree on.

export const EXPORTER_CONFIG_DIRECTORY = "/etc/resource-topology-exporter";

/** The readiness gates of the exporter's pod, which it sets itself. */
export const READINESS_CONDITIONS = { scan: "PodresourcesFetched", publish: "NodeTopologyUpdated" } as const;

export const REFRESH_MODES = ["Periodic", "Events", "PeriodicAndEvents"] as const;
export const FINGERPRINT_METHODS = ["all", "with-exclusive-resources"] as const;

export interface ExporterOptions {
  readonly node: string;
  readonly sysfs: string;
  readonly podresourcesSocket: string;
  /** The time between scans. With 0 there are no timed scans. */
  readonly sleepInterval: number;
  readonly refreshMode: (typeof REFRESH_MODES)[number];
  readonly podsFingerprint: boolean;
  readonly podsFingerprintMethod: (typeof FINGERPRINT_METHODS)[number];
  readonly publish: boolean;
  readonly config: string;
  readonly kubeletConfigFile?: string | undefined;
  readonly verbosity: number;
}
