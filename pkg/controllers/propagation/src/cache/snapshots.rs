//! Keeps revisions in Secrets of one namespace, since a revision may hold a Secret's contents.
//!
//! A snapshot is JSON, compressed as one LZ4 block after its length, and cut into the Secrets `NAME-0`, `NAME-1` and so
//! on. It is written whole before a rollout names it, and never changed.

use std::sync::Arc;

use convoy_api::{Metadata, ObjectMeta, Revision, TemplateId, keys};
use convoy_runtime::{Cached, Client, Delete, Error, Index, Key, RawObject, Resource, Store};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

/// A Secret holds 1 MiB.
const PIECE_BYTES: usize = 1_000_000;
const SECRET_TYPE: &str = "convoy.dev/revision.v1";
const FIELD: &str = "snapshot";

pub(crate) struct Piece {
    /// Only the fields that are needed to delete the Secret.
    meta: ObjectMeta,
    pub owner: Option<TemplateId>,
    bytes: Vec<u8>,
}

impl Cached for Piece {
    fn decode(raw: &RawObject, _: &Resource) -> Result<Self, Error> {
        let Secret { metadata, data, type_, .. } = raw.decode()?;
        let owner = metadata.annotation(keys::REVISION_OF).filter(|_| type_.as_deref() == Some(SECRET_TYPE));
        Ok(Self {
            owner: owner.and_then(|text| serde_json::from_str(text).ok()),
            bytes: data.and_then(|mut data| data.remove(FIELD)).unwrap_or_default().0,
            meta: ObjectMeta {
                name: metadata.name,
                namespace: metadata.namespace,
                uid: metadata.uid,
                ..ObjectMeta::default()
            },
        })
    }
}

pub(crate) struct Snapshots {
    pub store: Arc<Store<Piece>>,
    by_owner: Index<TemplateId, Piece>,
    client: Client,
}

fn key_of(name: &str, position: usize) -> Key {
    Key::new(keys::REVISION_NAMESPACE, &format!("{name}-{position}"))
}

impl Snapshots {
    pub fn new(client: &Client) -> Self {
        let store = Store::filtered(client, Resource::of::<Secret>(), Key::new(keys::REVISION_NAMESPACE, ""));
        Self { by_owner: store.index(|piece: &Piece| piece.owner.clone()), store, client: client.clone() }
    }

    pub fn read<T: DeserializeOwned>(&self, owner: &TemplateId, revision: &Revision) -> Option<T> {
        let pieces = (0..).map_while(|position| self.store.get(&key_of(&revision.snapshot, position)));
        let mut packed = Vec::new();
        // Whoever may write a rollout's status must not get another namespace's revision sent anywhere.
        for piece in pieces.filter(|piece| piece.owner.as_ref() == Some(owner)) {
            packed.extend(&piece.bytes);
        }
        serde_json::from_slice(&lz4_flex::decompress_size_prepended(&packed).ok()?).ok()
    }

    pub async fn write(&self, owner: &TemplateId, name: &str, snapshot: &impl Serialize) -> Result<(), Error> {
        let packed = lz4_flex::compress_prepend_size(&serde_json::to_vec(snapshot)?);
        for (position, bytes) in packed.chunks(PIECE_BYTES).enumerate() {
            let key = key_of(name, position);
            let metadata = json!({"name": key.name, "annotations": {keys::REVISION_OF: json!(owner).to_string()}});
            let secret = json!({"metadata": metadata, "type": SECRET_TYPE, "immutable": true, "data": {FIELD: ByteString(bytes.into())}});
            match self.store.create(&key, &secret).await {
                Err(error) if error.is_not_found() => {
                    self.create_namespace().await?;
                    self.store.create(&key, &secret).await?
                }
                created => created?,
            };
        }
        Ok(())
    }

    async fn create_namespace(&self) -> Result<(), Error> {
        // The second label is for Karmada, should the hub be handed back to it.
        let labels = json!({keys::SYSTEM: "true", keys::SKIP_AUTO_PROPAGATION: "true"});
        let namespace = json!({"metadata": {"name": keys::REVISION_NAMESPACE, "labels": labels}});
        self.client.ensure(&Resource::of::<Namespace>(), namespace).await
    }

    /// Returns the owner's pieces that belong to none of these revisions.
    pub fn other_than(&self, owner: &TemplateId, revisions: &[Revision]) -> Vec<Arc<Piece>> {
        let mut pieces = self.by_owner.get(owner);
        pieces.retain(|piece| {
            let name = piece.meta.name().rsplit_once('-').map(|(name, _)| name);
            revisions.iter().all(|revision| Some(revision.snapshot.as_str()) != name)
        });
        pieces
    }

    pub async fn delete(&self, pieces: &[Arc<Piece>]) -> Result<(), Error> {
        for piece in pieces {
            self.store.delete(Delete::SameObject(&piece.meta)).await?;
        }
        Ok(())
    }
}
